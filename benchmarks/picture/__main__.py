import asyncio

from benchmarks.picture.svg import draw
from benchmarks.picture.thread import messages

print(draw(asyncio.run(messages())))
