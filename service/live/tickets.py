"""Price tickets on the latest version of each board that they name."""

from jointrank.board.reading import read_json
from jointrank.engine.sample import Values
from jointrank.errors import BadInput, JointrankError, NotFound
from jointrank.pricing.legs import inside
from jointrank.questions.tickets.operation import TicketsOperation
from jointrank.questions.tickets.paths import Need, Steps, resume
from jointrank.questions.tickets.reading import TicketRequest
from jointrank.service.live.registry import Registry
from jointrank.service.live.runtime import Runtime
from jointrank.service.live.version import INLINE_BYTES, ServedVersion
from jointrank.service.metrics import DEVICE, PARSE, PREPARE, Stopwatch
from jointrank.service.store.tables import MissingTable


async def price_tickets(runtime: Runtime, boards: Registry, body: bytes, watch: Stopwatch) -> bytes:
    is_long = len(body) > INLINE_BYTES
    request = await runtime.queues.common.load.run_if(
        is_long, lambda: TicketRequest(read_json(body))
    )
    watch.lap(PARSE)
    events, queues = request.rules.events or {}, runtime.queues.common
    versions: dict[str, ServedVersion | JointrankError] = {}
    for name in request.boards:
        live = boards[name]
        try:
            latest = versions[name] = await live.version()
            if name in events:
                versions[name] = await live.tried(latest, events[name], is_long)
            queues = live.queues
        except (NotFound, MissingTable) as error:
            if name in events:
                raise
            versions[name] = error
        except BadInput as error:
            raise inside(f"events.{name}", error) from None

    def begin() -> tuple[Steps[bytes], bool, Need | bytes | None]:
        operation = TicketsOperation(request, versions, runtime.engines.current.name)
        watch.lap(PREPARE)
        steps = operation.steps()
        return (
            steps,
            operation.is_brief,
            resume(steps, None) if is_long or operation.is_brief else None,
        )

    queue = queues.bulk if request.rules.precision else queues.side
    steps, is_brief, step = await queue.run_if(is_long, begin)
    while not isinstance(step, bytes):
        values: Values | None = step and await boards[step.version.named.name].fetch(step)
        step = await queue.run_if(not is_brief, resume, steps, values)
    watch.lap(DEVICE)
    return step
