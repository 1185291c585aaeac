"""The benchmarks' rivals, which compute the same results as fast as we could without tilewright."""
