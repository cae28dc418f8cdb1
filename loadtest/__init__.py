"""The load generator, the benchmarks and their peers. The commands are the public surface."""
