"""A model's sizes, from its `config.json` or its preset. They are known before its download."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field, model_validator


class ModelConfig(BaseModel):
    """Its keys are those of transformers."""

    model_config = ConfigDict(frozen=True)

    num_hidden_layers: int = Field(ge=1)
    hidden_size: int = Field(ge=1)
    intermediate_size: int = Field(ge=1)
    num_attention_heads: int = Field(ge=1)
    vocab_size: int = Field(ge=1)
    num_key_value_heads: int | None = None
    head_dim: int | None = None
    max_position_embeddings: int = 2**17
    tie_word_embeddings: bool = True
    # Of a hybrid model, in which only one layer in so many attends, and the others keep a state.
    full_attention_interval: int = Field(1, ge=1)
    linear_num_key_heads: int = 0
    linear_num_value_heads: int = 0
    linear_key_head_dim: int = 128
    linear_conv_kernel_dim: int = 4

    @model_validator(mode="before")
    @classmethod
    def _of_the_text(cls, config: Any) -> Any:
        return config.get("text_config", config) if isinstance(config, dict) else config

    @property
    def parameters(self) -> int:
        """Leaves out norms and gates, and counts one expert of many."""
        queries = self.num_attention_heads * self._head_size
        attention = self._attending_layers * 2 * (queries + self.key_width)
        linear = self._linear_layers * (2 * self._linear_keys + 3 * self._linear_values)
        feed_forward = self.num_hidden_layers * 3 * self.intermediate_size
        embeddings = self.vocab_size * (1 if self.tie_word_embeddings else 2)
        return self.hidden_size * (attention + linear + feed_forward + embeddings)

    @property
    def cell_bytes(self) -> int:
        """One token's keys and values, in float16."""
        return self._attending_layers * 2 * self.key_width * 2

    @property
    def state_bytes(self) -> int:
        """One recurrent state, in float32."""
        channels = 2 * self._linear_keys + self._linear_values
        convolution = (self.linear_conv_kernel_dim - 1) * channels
        matrices = self._linear_values * self.linear_key_head_dim
        return self._linear_layers * (convolution + matrices) * 4

    @property
    def key_width(self) -> int:
        """The numbers in one token's keys, over all heads."""
        return (self.num_key_value_heads or self.num_attention_heads) * self._head_size

    @property
    def _head_size(self) -> int:
        return self.head_dim or self.hidden_size // self.num_attention_heads

    @property
    def _attending_layers(self) -> int:
        return self.num_hidden_layers // self.full_attention_interval

    @property
    def _linear_layers(self) -> int:
        return self.num_hidden_layers - self._attending_layers

    @property
    def _linear_keys(self) -> int:
        return self.linear_num_key_heads * self.linear_key_head_dim

    @property
    def _linear_values(self) -> int:
        return self.linear_num_value_heads * self.linear_key_head_dim
