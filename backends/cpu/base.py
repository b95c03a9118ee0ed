from kconform import Backend

backend = Backend("cpu", "cpu", description="torch's own kernels")
