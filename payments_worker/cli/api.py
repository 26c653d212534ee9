import click


@click.command()
@click.option("--host", help="The address to listen on. [default: the setting `host`, which is 127.0.0.1]")
@click.option("--port", type=click.IntRange(1, 65535), help="[default: PORT, or 8000]")
def api(host: str | None, port: int | None) -> None:
    """Serve the HTTP API and the console."""
    from ..api.app import create_app, serve
    from ..console.app import mount_console
    from ..launcher.listeners import refuse_taken
    from .context import open_core

    core = open_core(log_level=None)
    host, port = host or core.settings.host, port or core.settings.port
    refuse_taken("api", host, port, "Set --port or PORT")
    app = create_app(core)
    mount_console(app)
    serve(app, host, port)
