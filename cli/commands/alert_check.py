"""The `maskmap test-alert` command."""

import typer

from cli import dependencies
from core.errors import UsageError

app = typer.Typer()


@app.command("test-alert")
def send_test_alert(context: typer.Context) -> None:
    """Send a test alert on each configured channel. Exit with 1 if one fails."""
    from analysis.alerts.channels import ChannelError
    from analysis.alerts.outbox import Alert
    from cli.alerting import create_notifier

    settings = dependencies.load_settings(context)
    notifier = create_notifier(settings)
    channels = notifier.alert_sender.get_remote_channels()
    if not channels:
        raise UsageError("No alert channel is configured. Set MASKMAP_WEBHOOK_URL or MASKMAP_SMTP_URL.")
    t = notifier.translator
    alert = Alert("test", t("maskmap: test alert"), t("Alerts from maskmap reach this channel."))
    exit_code = 0
    for name, send_alert in channels.items():
        try:
            send_alert(alert)
            print(f"ok    {name}")
        except ChannelError as error:
            print(f"FAIL  {name}: {error}")
            exit_code = 1
    raise typer.Exit(exit_code)
