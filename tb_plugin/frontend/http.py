"""Parameters in, replies out. Replies are built as bytes: TensorBoard's helper is far slower."""

import json
import logging
import re
import selectors
import socket
from collections.abc import Callable, Generator, Iterable, Iterator
from itertools import chain
from typing import Any

import orjson
from werkzeug import Request, Response

from tb_plugin.backend.files.compression import deflate_library
from tb_plugin.backend.files.discovery import printable
from tb_plugin.backend.indexing.view_process import ViewProcessError
from tb_plugin.backend.model.errors import NotReadyError, OptionError, TraceError
from tb_plugin.backend.store.demand import Abandoned
from tb_plugin.backend.store.mapped import CutShortError, unless_cut, was_a_mapped_file_touched
from tb_plugin.backend.store.memory_cache import RESULTS

Application = Callable[[dict[str, Any], Callable[..., Any]], Iterable[bytes]]
Handler = Callable[[Request], Response]

_INTEGER = re.compile(r"-?[0-9]{1,20}")
_WORTH_COMPRESSING_BYTES = 16 << 10

_log = logging.getLogger(__name__)


class NotFoundError(Exception):
    """A request names something that the logdir does not hold. The reply is a 404."""


def application(handler: Handler) -> Application:
    """Wraps a handler for WSGI: errors become JSON replies, and large bodies are compressed."""

    def serve(environ: dict[str, Any], start_response: Callable[..., Any]) -> Iterable[bytes]:
        request = Request(environ)
        try:
            response = _answer(handler, request)
        except OptionError as error:
            response = json_reply({"error": str(error)}, 400)
        except NotReadyError as error:
            response = json_reply(error.status._asdict(), 422 if error.status.error else 202)
        except (NotFoundError, TraceError) as error:
            response = json_reply({"error": printable(str(error))}, 404)
        except Abandoned:  # nobody reads this; the status is the one that nginx logs
            response = json_reply({"error": "The request was cancelled."}, 499)
        except (ViewProcessError, CutShortError) as error:
            response = json_reply({"error": str(error)}, 503)
        except Exception as error:  # the page shows the cause, which few would seek in the log
            _log.exception("could not answer %s", request.full_path)
            response = json_reply({"error": f"The Profiler plugin failed: {error!r}"}, 500)
        response.headers["X-Content-Type-Options"] = "nosniff"
        response.headers.setdefault("Cache-Control", "no-store")
        if request.accept_encodings["gzip"]:  # many users reach TensorBoard through an SSH tunnel
            _compress_if_large(response)
        return response(environ, start_response)

    return serve


def streamed_reply(pieces: Generator[bytes, None, None], **options: Any) -> Response:
    """Sends each piece as it comes. An error before the first is raised here.

    A later one ends the connection without HTTP's last chunk, so the client sees a failure.
    """

    def later() -> Iterator[bytes]:
        try:
            yield from pieces
        except Abandoned as error:  # the server takes this one for a client that has gone
            raise ConnectionAbortedError from error

    response = Response(chain([next(pieces, b"")], later()), **options)
    response.call_on_close(pieces.close)
    return response


def _compress_if_large(response: Response) -> None:
    if response.is_streamed:
        response.response = _gzipped(response.iter_encoded())
    elif len(data := response.get_data()) > _WORTH_COMPRESSING_BYTES:
        response.set_data(b"".join(_gzipped([data])))
    else:
        return
    response.headers.update({"Content-Encoding": "gzip", "Vary": "Accept-Encoding"})


def _gzipped(pieces: Iterable[bytes]) -> Iterator[bytes]:
    compressor = deflate_library.compressobj(1, deflate_library.DEFLATED, 31)
    yield from map(compressor.compress, pieces)
    yield compressor.flush()


def _answer(handler: Handler, request: Request) -> Response:
    """Starts again if a file of the cache is cut short meanwhile. That file is then built anew."""

    def attempt() -> Response:
        if was_a_mapped_file_touched():
            RESULTS.clear()  # a result may hold on to that file
        return unless_cut(lambda: handler(request), checks_sizes=True)

    try:
        return attempt()
    except CutShortError:
        return attempt()


def json_reply(body: Any, status: int = 200) -> Response:
    return Response(encode_json(body), status, mimetype="application/json")


def encode_json(body: Any) -> bytes:
    try:
        return orjson.dumps(body, option=orjson.OPT_SERIALIZE_NUMPY)
    except orjson.JSONEncodeError:
        # A trace's JSON can hold half a surrogate pair, or an integer beyond 64 bits.
        text = json.dumps(body, default=lambda array: array.tolist())
        plain = json.loads(text, parse_constant=lambda _: None)
        return json.dumps(plain).encode()


def has_client_gone(request: Request) -> bool:
    """Whether the client has closed its connection. The request's body must have been read.

    Always False under a WSGI server other than TensorBoard's own, which gives no socket.
    """
    if (connection := request.environ.get("werkzeug.socket")) is None:
        return False
    try:
        with selectors.DefaultSelector() as selector:
            selector.register(connection, selectors.EVENT_READ)
            return bool(selector.select(0)) and not connection.recv(1, socket.MSG_PEEK)
    except OSError:
        return True


def text_parameter(request: Request, name: str) -> str:
    if not (value := request.args.get(name)):
        raise OptionError(f"{name} is missing")
    return value


def integer_parameter(request: Request, name: str, default: int | None = None) -> int:
    if default is not None and name not in request.args:
        return default
    if not _INTEGER.fullmatch(value := text_parameter(request, name)):
        raise OptionError(f"{name} must be a whole number")
    return int(value)


def flag_parameter(request: Request, name: str) -> bool:
    if (value := request.args.get(name, "0")) not in ("0", "1"):
        raise OptionError(f"{name} must be 0 or 1")
    return value == "1"
