"""Images in users' rows, and seeded ones."""

import base64
import io
import json

import pytest
from helpers import PAIR, checkpoint, cli, lines, word_tokenizer, write
from PIL import Image
from runs import simulated

from paircard.plan import resolve_flags
from paircard_loadgen import InputError, Request
from paircard_servers.simulated.http_server import Response
from paircard_workloads import Draw, PromptSize, SeededImages, image_bytes, image_urls

SMALL = ("--concurrency", 1, "--requests", 6, "--warmup", 0, "--max-tokens", 2)


def data_url(width, height, kind="png"):
    file = io.BytesIO()
    Image.new("RGB", (width, height)).save(file, kind)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"


def row(text, *urls):
    images = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
    return {"messages": [{"role": "user", "content": [{"type": "text", "text": text}, *images]}]}


def rows_file(tmp_path, *rows):
    return write(tmp_path / "rows.jsonl", "\n".join(map(json.dumps, rows)))


def requests_of(tmp_path, count, **flags):
    (prompts,) = resolve_flags(flags).read_prompts(tmp_path).values()
    return list(Draw(prompts, 0, 0, count))


@pytest.fixture
def vision_server(serve):
    """Its context holds 1,000 tokens, of which an image takes 600. Gives its URL and the bodies of loads."""
    respond = simulated()
    bodies = []

    async def handler(route, body):
        if route == "/v1/models":
            return Response(
                200, "application/json", b'{"data": [{"id": "simulated", "max_model_len": 1000}]}'
            )
        if route == "/tokenize":
            return Response(200, "application/json", b'{"count": %d}' % (10 + 600 * body.count(b'"url"')))
        if body:
            bodies.append(json.loads(body))
        return await respond(route, body)

    return serve(handler), bodies


@pytest.mark.parametrize(("width", "height"), [(1, 1), (13, 7), (1030, 700)])
def test_a_seeded_image_is_a_png_of_its_size(width, height):
    (url,) = image_urls(SeededImages(width, height, 1).added_to(Request(0, "", "", "Hi", 1), "key"))
    image = Image.open(io.BytesIO(image_bytes(url)))
    image.load()
    assert image.size == (width, height)


def test_each_request_has_images_of_its_own_that_follow_from_the_seed(tmp_path):
    def urls(seed):
        requests = requests_of(tmp_path, 4, image_size="32x16", images=2, seed=seed)
        return [url for request in requests for url in image_urls(request)]

    assert len({*urls(1), *urls(2)}) == 16
    assert urls(1) == urls(1)


def test_images_leave_the_text_as_it_was(tmp_path):
    texts = [request.plain_text for request in requests_of(tmp_path, 3, image_size="8")]
    assert texts == [request.prompt for request in requests_of(tmp_path, 3)]


def test_a_conversation_keeps_its_image(tmp_path):
    first, second = requests_of(tmp_path, 2, workload="chat", image_size="8")
    assert second.turn == 2
    assert list(image_urls(second)) == list(image_urls(first))


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ({"image_size": "big"}, "--image-size: write it like 1024x768"),
        ({"image_size": "0x5"}, "--image-size"),
        ({"image_size": "9000x5"}, "up to 8192"),
        ({"images": 2}, "--images needs --image-size"),
        ({"image_size": "8", "api": "completions"}, "--api must be chat or responses for images"),
    ],
)
def test_images_that_cannot_be_sent_are_refused(flags, words):
    with pytest.raises(InputError, match=words):
        resolve_flags(flags)


@pytest.mark.parametrize(
    ("url", "tokens"),
    [
        (data_url(1400, 1400), 2500),
        (data_url(1400, 700, "jpeg"), 1250),
        (data_url(8, 8), 256),
        ("https://example.com/a.png", 1024),
        ("data:image/png;base64,???", 1024),
    ],
    ids=["png", "jpeg", "small", "remote", "broken"],
)
def test_an_image_is_sized_by_its_pixels_and_not_by_its_bytes(url, tokens):
    size = PromptSize.of(Request(0, "", "", "", 1, messages=row("a", url)["messages"]))
    assert size.image_tokens == tokens
    assert size.text_bytes < 200


@pytest.mark.parametrize("api", ["chat", "responses"])
def test_a_short_row_whose_images_overflow_the_context_is_refused(tmp_path, vision_server, api):
    file = rows_file(tmp_path, row("a", "data:,1"), row("b", "data:,1", "data:,2"))
    result = cli(
        "bench", vision_server[0], "--out", tmp_path / "out", "--workload", file, "--api", api, *SMALL
    )
    assert result.exit_code == 2
    assert "line 2 has 1210 tokens" in result.stderr


def test_seeded_images_that_overflow_the_context_are_refused(tmp_path, vision_server):
    result = cli(
        "bench", vision_server[0], "--out", tmp_path / "out", "--image-size", 8, "--images", 2, *SMALL
    )
    assert "with its images has 1210 tokens" in result.stderr


def test_a_server_that_takes_no_image_is_found_before_any_load(tmp_path, serve):
    respond = simulated()

    async def handler(route, body):
        if b"image_url" in body:
            return Response(400, "application/json", b'{"error": "not a multimodal model"}')
        return await respond(route, body)

    result = cli("bench", serve(handler), "--out", tmp_path / "out", "--image-size", 8, *SMALL)
    assert "(not a multimodal model). Check that the model takes images" in result.stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("config", "words"),
    [({"mm_tokens_per_image": 256}, "at least 523 tokens"), ({}, "will count the images")],
)
def test_images_count_before_a_launch_if_the_model_says_how(tmp_path, fake_engine, config, words):
    for name in ("target", "draft"):
        word_tokenizer(checkpoint(tmp_path / name, max_position_embeddings=500, **config))
    rows_file(tmp_path, row("a", "data:,1", "data:,2"))
    plan = write(tmp_path / "plan.toml", f'{PAIR}[[workload]]\nfile = "rows.jsonl"\nmax_tokens = 10')
    assert words in " ".join(cli("check", plan).output.split())


def test_each_image_is_saved_once_and_is_not_shared(tmp_path, vision_server):
    url, bodies = vision_server
    images = [data_url(40, 30), data_url(30, 40, "jpeg")]
    file = rows_file(tmp_path, row("a", images[0]), row("b", images[1]), row("c", images[0]))
    out = tmp_path / "out"
    assert cli("bench", url, "--out", out, "--workload", file, *SMALL).exit_code == 0
    assert bodies[-1]["messages"] == row("c", images[0])["messages"]
    saved = [line["messages"][0]["content"][1]["image_url"]["url"] for line in lines(out, "requests.jsonl")]
    assert [(out / name).read_bytes() for name in saved] == [image_bytes(images[at]) for at in (0, 1, 0) * 2]
    assert len(list(out.glob("evidence/images/*"))) == 2
    assert cli("verify", out).exit_code == 0
    assert cli("share", out, "--out", tmp_path / "copy").exit_code == 0
    assert not (tmp_path / "copy/evidence/images").exists()


@pytest.mark.parametrize(
    ("key", "url"),
    [
        ("image_url", "http://127.0.0.1/a.png?X-Amz-Expires=60&X-Amz-Signature=hunter2"),
        ("image_url", "http://user:hunter2@127.0.0.1/a.png"),
        ("video_url", "http://127.0.0.1/a.mp4?sv=1&sig=hunter2"),
        ("audio_url", "http://127.0.0.1/a.wav?token=hunter2"),
    ],
)
def test_the_secret_in_a_link_to_media_is_sent_and_not_saved(tmp_path, vision_server, key, url):
    server, bodies = vision_server
    content = [{"type": "text", "text": "What is it?"}, {"type": key, key: {"url": url}}]
    file = rows_file(tmp_path, {"messages": [{"role": "user", "content": content}]})
    assert cli("bench", server, "--out", tmp_path / "out", "--workload", file, *SMALL).exit_code == 0
    assert bodies[-1]["messages"][0]["content"] == content
    saved = {
        line["messages"][0]["content"][1][key]["url"] for line in lines(tmp_path / "out", "requests.jsonl")
    }
    assert saved == {url.replace("hunter2", "<secret>")}


def test_a_private_result_has_no_image(tmp_path, vision_server):
    file = rows_file(tmp_path, row("a", data_url(4, 4)))
    out = tmp_path / "out"
    assert (
        cli("bench", vision_server[0], "--out", out, "--workload", file, "--private", *SMALL).exit_code == 0
    )
    assert not (out / "evidence/images").exists()
    assert "base64" not in (out / "requests.jsonl").read_text()


def test_seeded_images_are_sent_and_repeated_but_not_saved(tmp_path, vision_server):
    url, bodies = vision_server
    out = tmp_path / "out"
    assert cli("bench", url, "--out", out, "--image-size", "640x480", *SMALL).exit_code == 0
    assert bodies[-1]["messages"][0]["content"][0]["image_url"]["url"].startswith("data:image/png;base64,")
    assert (out / "requests.jsonl").stat().st_size < 10_000
    assert not (out / "evidence/images").exists()
    assert "--image-size 640x480" in (out / "report.html").read_text()
