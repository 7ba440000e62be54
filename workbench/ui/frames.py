"""The address that a browser posts its camera's frames to. They are never written to disk."""

from pydantic import ValidationError
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from workbench.errors import InputError
from workbench.runs.camera.messages import Held
from workbench.runs.camera.streams import Streams

MAX_FRAME_BYTES = 4 * 2**20


def frame_route(streams: Streams) -> Route:
    """Gradio's own streaming goes through its queue and its file cache, which is too slow, and keeps the frames."""

    async def receive(request: Request) -> Response:
        try:
            held = Held.model_validate(dict(request.query_params)) if request.query_params else None
            jpeg = bytearray()
            async for chunk in request.stream():
                jpeg += chunk
                if len(jpeg) > MAX_FRAME_BYTES:
                    raise InputError(f"A frame may have at most {MAX_FRAME_BYTES // 2**20} MB.")
            seen = await streams.look(request.path_params["token"], bytes(jpeg), held)
        except (ValidationError, ClientDisconnect):
            return JSONResponse({"error": "The frame, or the patch's place, is not valid."}, 400)
        except InputError as error:
            return JSONResponse({"error": str(error)}, 400)
        return JSONResponse(seen) if seen else Response(status_code=204)

    return Route("/workbench/frames/{token}", receive, methods=["POST"])
