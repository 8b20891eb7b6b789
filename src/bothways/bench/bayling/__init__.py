"""BayLing-Duplex's ablation on a small backbone. `prepare` needs audio libraries, and the rest only PyTorch."""
