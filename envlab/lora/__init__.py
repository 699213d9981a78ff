"""A LoRA that is trained with torch and sampled through llama.cpp. Learners of weights share it."""
