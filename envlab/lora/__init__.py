"""Learning by weights: a LoRA, sampled through llama.cpp and trained with torch."""
