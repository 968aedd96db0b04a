from hypothesis import HealthCheck, settings

# Seeded and quick. No deadline, because the emulated legs are many times slower.
settings.register_profile(
    "tfenv",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("tfenv")
