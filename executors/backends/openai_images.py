"""The images API: OpenAI's own, and that of vLLM-Omni and SGLang."""

import asyncio
import base64

from strategy_search.executors.backends.content import Json, given, received_picture, text_of
from strategy_search.executors.backends.openai_client import OpenAIClient, read_usage
from strategy_search.executors.backends.options import canvas, openai_quality, seed
from strategy_search.executors.calls import Fault, Reply, Request


class Images(OpenAIClient):
    def options(self, request: Request) -> Json:
        return {"size": "{}x{}".format(*canvas(request)), "quality": openai_quality(request.model)}

    def body(self, request: Request) -> Json:
        """Without the pictures."""
        return {"model": request.model.served_as, "prompt": text_of(request.messages[-1]), **self.options(request)}

    async def exchange(self, request: Request) -> Reply:
        options = self.body(request)
        # Bare bytes would go up as application/octet-stream, which is refused.
        files = [(f"image_{n}.{image.format}", image.data, image.mime) for n, image in enumerate(request.pictures, 1)]
        images = self.sdk.images.with_raw_response
        if files:
            response = await images.edit(image=files if len(files) > 1 else files[0], **options)
        else:
            response = await images.generate(**options)
        return await asyncio.to_thread(self.read, response.http_response.json())

    def read(self, body: Json) -> Reply:
        usage = read_usage(body)
        if body.get("data") is None:
            raise Fault("transient", f"the reply is empty: {self.quote(body.get('error') or 'no reason given')}", usage)
        encoded = [entry["b64_json"] for entry in body["data"] if entry.get("b64_json")]
        if encoded:
            return Reply(pictures=(received_picture(base64.b64decode(encoded[-1])),), usage=usage)
        if any(entry.get("url") for entry in body["data"]):
            raise Fault("fatal", "the server sent a link in place of a picture. Set it to return b64_json", usage)
        return Reply(text="The model returned no picture", usage=usage)


class CompatibleImages(Images):
    def options(self, request: Request) -> Json:
        return given(
            size=request.model.image_size,
            quality=request.model.quality,
            response_format="b64_json",
            # A server with a fixed default seed would draw the same picture for every sample.
            extra_body={"seed": seed(request)},
        )
