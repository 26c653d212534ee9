from switch_adapter import SwitchAdapter, SwitchSettings
from switch_double import ACQUIRER, Switch

from payments_worker.providers.contract import AdapterContract


class TestSwitch(AdapterContract):
    def build(self):
        switch = Switch()
        settings = SwitchSettings(base_url=switch.url, acquirer_id=ACQUIRER, terminal_id="TERM0001")
        return SwitchAdapter(settings), switch

    def teardown_method(self):
        self.double.close()
