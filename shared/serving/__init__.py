"""What both nodes serve with: their life cycle, TLS, the HTTP guard and gRPC."""
