"""What runs in a watched process: it picks calls, copies their tensors and sends them to a judge."""
