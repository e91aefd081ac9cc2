"""`triton.experimental`, which is here so that importing Gluon fails with a clear message."""
