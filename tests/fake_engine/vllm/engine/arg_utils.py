from vllm.config import SpeculativeConfig


class AsyncEngineArgs:
    def __init__(self, speculation):
        self._speculation = speculation

    @classmethod
    def from_cli_args(cls, args):
        return cls(args.speculation)

    def create_speculative_config(self):
        if not self._speculation:
            return None
        try:
            return SpeculativeConfig(**self._speculation)
        except TypeError as error:
            raise ValueError(str(error)) from None

    def create_engine_config(self):
        self.create_speculative_config()
