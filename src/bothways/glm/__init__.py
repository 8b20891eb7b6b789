"""The released files of BayLing-Duplex and GLM-4-Voice: the LM, its text tokenizer, and their speech codec."""
