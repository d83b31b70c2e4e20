"""The base-station node: encoders, rate control, the link to the IRS, and its services."""
