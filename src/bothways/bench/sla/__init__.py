"""Experiments on DuplexSLA in its own form: hearing from features, the calls' channel, the transcription stage."""
