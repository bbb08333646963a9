"""Input and output adapters: Doxa and SynthBench result files, and sample exports."""
