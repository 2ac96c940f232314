import asyncio

from remit_host import Remit, call


async def main() -> None:
    async with Remit() as remit:
        model = await remit.script({"Greet": [call("Write", path="hi.txt", content="Hello"), "Done."]})
        session = await remit.session(".", model=model, allow=["edit"])
        result = await session.prompt("Greet the world")
        print(result["text"], result["files_changed"])


asyncio.run(main())
