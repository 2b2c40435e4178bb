"""Single requests that a command waits for, such as those that list or delete what a run has sent."""

from collections.abc import Awaitable, Callable

from lyftctl.model.errors import LyftError
from lyftctl.sdk.delivery.attempts import Retryable
from lyftctl.sdk.delivery.backoff import Backoff
from lyftctl.sdk.delivery.circuit import Circuit
from lyftctl.sdk.delivery.driver import Answer, Client, Driver, Fault, Policy

ATTEMPTS = 3
LONGEST_WAIT = 30


def query(driver: Driver[Client], ask: Callable[[Client], Awaitable[Answer]], backoff: Backoff) -> Answer:
    """Tries a few times while `ask` raises Retryable. A person is waiting, so it then raises LyftError."""
    driver.run(policy := _FewAttempts(ask, backoff))
    return policy.answers[0]


class _FewAttempts(Policy[Client, int, Answer]):
    def __init__(self, ask: Callable[[Client], Awaitable[Answer]], backoff: Backoff) -> None:
        self._ask, self._backoff, self._made = ask, backoff, 0
        self.answers: list[Answer] = []
        self.circuit = Circuit(LONGEST_WAIT)
        self.circuit.tripped = True

    def review(self, in_flight: int) -> bool:
        return not self.answers

    def take(self, in_flight: int) -> int:
        self._made += 1
        return self._made

    async def attempt(self, client: Client, request: int) -> Answer:
        return await self._ask(client)

    def settle(self, request: int, answer: Answer | Fault) -> None:
        if not isinstance(answer, Exception):
            self.answers.append(answer)
        elif not isinstance(answer, Retryable):
            raise answer
        elif request == ATTEMPTS:
            raise LyftError(str(answer))
        else:
            self.circuit.rest(self._backoff.delay(request))
