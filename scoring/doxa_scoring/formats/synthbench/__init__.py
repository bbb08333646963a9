"""SynthBench's result file format."""
