"""`kconform doctor --deep`: probes of what the engine needs of a device, and the adapters' assumptions."""
