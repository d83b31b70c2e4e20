"""What an IRS node drives. A driver for another board is one subclass of `SurfaceDriver`."""
