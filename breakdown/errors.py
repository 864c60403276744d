"""The one error that the mathematics raises on input it cannot answer for."""


class MethodError(Exception):
    """`code` is stable and public; the message names the cause and the cure."""

    def __init__(self, code: str, detail: str) -> None:
        super().__init__(detail)
        self.code = code
        self.detail = detail
