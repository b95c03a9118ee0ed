pytest_plugins = ["kconform.plugin"]
