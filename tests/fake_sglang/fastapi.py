"""As much of FastAPI as paircard's entry module for SGLang touches."""


class FastAPI:
    def build_middleware_stack(self):
        async def admit(_scope, _receive, send):
            await send({"status": 200})

        return admit
