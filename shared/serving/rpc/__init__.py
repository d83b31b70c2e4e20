"""The gRPC contract: stubs generated from proto/ by `make stubs`, and what both ends need around them."""
