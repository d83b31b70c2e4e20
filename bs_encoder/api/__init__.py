"""What clients talk to: gRPC, HTTP and the live page."""
