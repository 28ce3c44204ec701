#!/usr/bin/env python3
"""mrc_ctl as a user runs it, on the local, udp and dpdk links."""

import json
import os
import re
import shutil
import signal
import subprocess
import unittest

from rig import CONTROLLER, CTL, EXAMPLES, PERF, CtlTest

ENDLESS = ["--verify", "--json", "-D", "600"]


class Calls(CtlTest):
    def test_a_wrong_call_names_its_cause(self) -> None:
        for line, cause in {
            "": "expected a command",
            "mop": 'unknown command "mop"',
            "stat --fast": 'unknown flag "--fast"',
            "stat --pid": "needs a value",
            "stat --host x": "--host is",
            "stat --host 1,2": "only map",
            "map --duration soon": "expected a time",
            "map --history --forget": "neither together",
            "map --forget --deny": "neither together",
            "deny plane8": "plane8",
            "deny plane1/t2.0": "is not a target",
            "deny plane1 --peer fd00::zz": "not an IP address",
            "allow": "expected a target",
            "probe": "expected one peer",
            "profile remove ev x": "profile's id",
        }.items():
            with self.subTest(line):
                self.assertIn(cause, self.text(line, 2))

    def test_help_version_and_a_failure_in_json(self) -> None:
        self.assertIn("Example:", self.text("--help"))
        self.assertNotIn("doctor\n", self.text("map --help"))
        self.assertRegex(self.text("--version"), r"^mrc_ctl \d")
        failure = self.text("allow plane1 --json", 1).splitlines()[-1]
        self.assertIn("is not denied", json.loads(failure)["status"])

    def test_state_of_version_1_opens_whole_and_carries_over(self) -> None:
        state = self.folder + "/run/control.mrc0"
        self.environment["MRC_CONFIG"] = self.write(
            "two.toml", "[[device]]\nplanes = 2\n")
        self.text("deny -d mrc0")
        shutil.copytree(os.path.dirname(__file__) + "/version1", state,
                        dirs_exist_ok=True, copy_function=shutil.copyfile)
        os.chmod(state, 0o700)
        with open(state + "/printed.json") as file:
            printed = json.load(file)
        self.assertEqual({line: self.ctl(line) for line in printed}, printed)

        for line in ("deny plane1/t1.9 --peer localhost",
                     "allow plane1/t1.9 --peer [127.0.0.1]", "map --host 3"):
            self.text(line)
        os.remove(state + "/map-1")
        with open(state + "/policy") as file:
            self.assertEqual(json.load(file)["version"], 2)
        before, after = printed.pop("map --history"), self.ctl("map --history")
        self.assertEqual(after["faults"], before["faults"])
        self.assertEqual(after["links"][:len(before["links"])],
                         before["links"])
        self.assertEqual({line: self.ctl(line) for line in printed}, printed)

    def test_the_last_port_cannot_be_denied(self) -> None:
        self.ctl("deny " + ",".join(f"plane{plane}" for plane in range(7)))
        for target in ["plane7", "plane7/host2", "plane7/t0.3", "all"]:
            self.assertIn("no port open", self.text("deny " + target, 1))
        self.assertEqual(len(self.ctl("deny")["denials"]), 7)
        self.assertEqual(self.ctl("allow all")["denials"], [])

    def test_denials_for_one_host_are_counted_listed_and_lifted(self) -> None:
        self.ctl("deny plane0,plane1,plane2,plane3 --host 2")
        self.ctl("deny plane4,plane5,plane6")
        for line in ["deny plane7", "deny plane7 --host 2"]:
            self.assertIn("no port open", self.text(line, 1))
        listed = self.ctl("deny plane7 --host 1")["denials"]
        self.assertEqual([one["host"] for one in listed], [None] * 3 + [1])
        self.assertEqual(
            [one["host"] for one in self.ctl("deny")["denials"]],
            [None] * 3 + [1] + [2] * 4,
        )
        self.assertEqual(len(self.ctl("allow all --host 1")["denials"]), 3)
        self.assertEqual(len(self.ctl("deny")["denials"]), 7)
        self.ctl("allow all")
        self.assertEqual(self.ctl("deny --host 2")["denials"], [])

    def test_doctor_and_metrics_count_denials_for_one_host(self) -> None:
        self.ctl("deny plane1")
        self.ctl("deny plane2 --host 3")
        for flags, count in {"": 2, " --host 3": 2, " --host 4": 1}.items():
            self.assertIn(f" {count} denials", self.text("doctor" + flags))
        self.assertEqual(
            re.findall(r'denials\{device="mrc0",(.*)', self.text("metrics")),
            ['host="3",target="plane2"} 1', 'target="plane1"} 1'],
        )

    def test_an_idle_device_has_no_silent_process(self) -> None:
        sample = 'mrc_silent_processes{device="mrc0"} 0\n'
        self.assertIn(sample, self.text("metrics"))

    def test_profiles_apply_as_a_whole_or_not_at_all(self) -> None:
        shown = self.ctl(f"profile apply {EXAMPLES}/profiles.toml")
        self.assertEqual([ev["count"] for ev in shown["ev"]], [32, 2, 8])
        self.assertIn("target_delay=40000ns", shown["cc"][0]["settings"])
        self.assertEqual(
            self.ctl(f"profile apply {EXAMPLES}/profiles.toml"), shown
        )
        listed = "id = 8\nmode = 'explicit'\nformat = {}\nevs = ['{}']"
        for body, cause in {
            "id = 9": ":4: ev.id: is used twice",
            "mode = 'auto'": "is required",
            "id = -1": "whole number",
            "id = 8\ncolour = 1": ":5: ev.colour: unknown key",
            listed.format(1, "7"): "is not an EV",
            listed.format(4, "1/07"): ":6: ev.format: there is no format",
            listed.format(1, "9/07"): "port 9",
            "id = 8\ndenied = ['1/07']": "not an EV of the profile",
            "id = 8\nmin_active = 999": "above the 256",
        }.items():
            path = self.write("bad.toml", f"[[ev]]\nid = 9\n[[ev]]\n{body}\n")
            with self.subTest(body):
                self.assertIn(cause, self.text("profile apply " + path, 1))
        self.assertIn(
            "used by EV profile", self.text("profile remove format 1", 1)
        )
        self.assertEqual(self.ctl("profile show"), shown)
        self.assertEqual(len(self.ctl("profile remove ev 2")["ev"]), 2)

    def test_doctor_gives_remedies(self) -> None:
        checks = self.ctl("doctor")["checks"]
        self.assertNotIn("failure", [check["result"] for check in checks])
        config = self.write(
            "device.toml",
            "[[device]]\nlink = 'udp'\nudp.interfaces = ['nosuch0']\n",
        )
        self.assertRegex(
            self.text("doctor", 1, MRC_CONFIG=config),
            "carrier +failure.*nosuch0",
        )

    def test_doctor_names_a_profile_that_no_longer_fits(self) -> None:
        self.ctl(f"profile apply {EXAMPLES}/profiles.toml")
        self.ctl("doctor")
        config = self.write(
            "hashed.toml",
            '[[device]]\nname = "mrc0"\nlink = "local"\nentropy = "udp"\n',
        )
        report = self.text("doctor", 1, MRC_CONFIG=config)
        self.assertIn("ignoring format profile", report)

    def test_a_packet_device_needs_the_capability(self) -> None:
        if os.geteuid() == 0:
            self.prefix = ["setpriv", "--bounding-set=-net_admin"]
        config = f"{EXAMPLES}/packet.toml"
        for line in ["deny plane1", "map"]:
            self.assertIn(
                "CAP_NET_ADMIN", self.text(line, 1, MRC_CONFIG=config)
            )
        self.ctl("deny plane1")


class Map(CtlTest):
    def test_one_host_names_the_link_or_its_switch(self) -> None:
        (fault,) = self.ctl("map", MRC_FAULTS="plane3/t1.7:blackhole")[
            "faults"
        ]
        self.assertEqual(fault["target"], "plane3/t0.0-t1.7")
        self.assertEqual(
            (fault["kind"], fault["or"]), ("dead", ["plane3/t1.7"])
        )

    def test_several_hosts_name_the_switch(self) -> None:
        self.environment["MRC_FAULTS"] = "plane3/t1.7:mtu=1500"
        path = self.write(
            "1.json", self.text("map --duration 1ms --host 1 --json")
        )
        for flags in ["--host 0,1", "--host 0 --merge " + path]:
            found = self.faults("map --duration 1ms " + flags)
            self.assertEqual(found, [("plane3/t1.7", "small_mtu")])
        for text in ["", "[]", '{"links": [3]}', '{"links": [{"host": -1}]}']:
            self.assertIn(
                "2.json: ",
                self.text("map --merge " + self.write("2.json", text), 1),
            )

    def test_a_machine_outside_the_fabric_merges_only_the_files(self) -> None:
        paths = [
            self.write(
                f"{host}.json",
                self.text(
                    f"map --duration 1ms --host {host} --json",
                    MRC_FAULTS="plane3/t1.7:blackhole",
                ),
            )
            for host in [1, 2]
        ]
        merge = "map --merge " + " ".join(paths)
        self.assertEqual(self.faults(merge), [("plane3/t1.7", "dead")])
        self.assertIn("needs --host", self.text(merge + " --watch", 2))

    def test_a_passing_fault_is_denied_allowed_and_remembered(self) -> None:
        self.ctl("deny plane1/t1.1")
        watcher = self.start(
            *[CTL, "map", "--watch", "--deny", "--duration", "100ms"],
            MRC_FAULTS="plane2/t0.0-t1.5:blackhole@0s-2s",
        )

        def denied() -> list[str]:
            return [denial["target"] for denial in self.ctl("deny")["denials"]]

        self.wait_until(
            lambda: denied() == ["plane1/t1.1", "plane2/t0.0-t1.5"]
        )
        self.wait_until(lambda: denied() == ["plane1/t1.1"])
        watcher.terminate()
        self.assertEqual(watcher.wait(), 0)
        history = self.ctl("map --history")
        self.assertEqual(history["faults"][0]["target"], "plane2/t0.0-t1.5")
        lossy = [link["link"] for link in history["links"] if link["lost"]]
        self.assertEqual(lossy, ["plane2/t0.0-t1.5"])
        self.assertIn('target="plane2/t0.0-t1.5",kind=', self.text("metrics"))
        self.ctl("map --forget")
        self.assertEqual(self.faults("map --history"), [])


class Local(CtlTest):
    def begin(
        self, program: str = PERF, **variables: str
    ) -> "subprocess.Popen[str]":
        port = self.start_server(PERF, MRC_HOST="1")
        client = self.start(
            program,
            *ENDLESS,
            "-p",
            port,
            "localhost",
            MRC_HOST="0",
            **variables,
        )
        self.wait_until(lambda: sum(self.plane_bytes()) > 0)
        return client

    def test_denials_hold_for_all_hosts_or_for_one(self) -> None:
        client = self.begin()
        peer = self.ctl("stat --host 0")["qps"][0]["peer"]
        self.ctl("deny plane3")
        self.ctl("deny plane4 --host 0")
        self.ctl("deny plane5 --host 7")
        self.ctl(f"deny plane6/t1.2 --peer {peer}")
        self.assertEqual(self.idle_planes(), [3, 4])
        paths = self.ctl(f"stat --paths --pid {client.pid}")["paths"]
        denied = [
            (p["plane"], p["path"]) for p in paths if p["state"] == "denied"
        ]
        self.assertEqual([path for path in denied if path[0] > 4], [(6, 2)])
        self.ctl("allow plane3")
        self.wait_until(lambda: self.idle_planes() == [4])
        self.finish(client)

    def test_profile_0_steers_programs_that_name_none(self) -> None:
        path = self.write("p.toml", "[[ev]]\nid = 0\ncount = 3\n")
        self.ctl("profile apply " + path)
        client = self.begin()
        self.assertEqual(self.idle_planes(), [3, 4, 5, 6, 7])
        self.assertIn("used by a QP", self.text("profile remove ev 0", 1))
        self.finish(client)

    def test_a_host_is_watched_and_probed_through_its_process(self) -> None:
        client = self.begin(MRC_FAULTS="plane3/t1.7:blackhole")
        watcher = self.start(CTL, "events", "--watch", "--json", "--host", "0")
        assert watcher.stdout
        event = json.loads(watcher.stdout.readline())
        self.assertEqual(
            [event[key] for key in ["pid", "plane", "path", "state"]],
            [client.pid, 3, 7, "assumed_bad"],
        )
        paths = self.ctl("probe host1 --host 0 --timeout 1s")["paths"]
        silent = [(p["plane"], p["path"]) for p in paths if p["answered"] == 0]
        self.assertEqual(silent, [(3, 7)])
        self.assertIn("does not answer", self.text("probe host9", 1))
        self.assertIn(
            ("plane3/t0.0-t1.7", "dead"), self.faults("map --host 0")
        )

        live = self.start(
            CTL, "stat", "--interval", "200ms", "--json", "--host", "0"
        )
        assert live.stdout
        samples = (
            json.loads(line)["planes"][0]["tx_gbps"] for line in live.stdout
        )
        self.assertIsNone(next(samples))
        self.assertTrue(any(samples))
        self.finish(client)

    def test_a_stopped_process_holds_nothing_up_and_catches_up(self) -> None:
        client = self.begin()
        client.send_signal(signal.SIGSTOP)
        self.ctl("deny plane2 --host 0")
        client.send_signal(signal.SIGCONT)
        self.wait_until(lambda: self.idle_planes() == [2])

    def test_metrics_keep_a_program_s_name_as_text(self) -> None:
        program = self.folder + '/a"b\\c\nd'
        os.symlink(PERF, program)
        self.begin(program)
        self.text(f"metrics --output {self.folder}/mrc.prom")
        os.symlink("mrc.prom", self.folder + "/link")
        self.text(f"metrics --output {self.folder}/link")
        self.assertTrue(os.path.islink(self.folder + "/link"))
        with open(self.folder + "/mrc.prom") as file:
            lines = [line for line in file if not line.startswith("# ")]
        label = r'\w+="([^"\\\n]|\\["\\])*"'
        for line in lines:
            self.assertRegex(line, rf"^mrc_\w+\{{{label}(,{label})*\}} \d+$")
        sent = r'mrc_bytes_sent_total\{.*program="a\\"b\\\\c\?d"\} [1-9]'
        self.assertTrue(any(re.match(sent, line) for line in lines))


class WholeNode(CtlTest):
    def test_a_device_of_interfaces_is_found_with_no_flag(self) -> None:
        watcher = self.start(CTL, "events", "--watch", "--json")
        job = self.start(PERF, "--self", *ENDLESS, "-d", "lo,lo",
                         "--fault", "plane1:blackhole")
        self.wait_until(lambda: sum(self.plane_bytes()) > 0)
        for command in ["stat", "devices"]:
            rows = self.ctl(command)["processes"]
            self.assertEqual([row["device"] for row in rows], ["lo,lo"] * 2)
            self.assertIn(job.pid, [row["pid"] for row in rows])
        self.assertEqual(self.ctl("stat -d mrc0")["processes"], [])
        self.assertRegex(self.text("metrics"), 'processes.*"lo,lo"} 2')
        assert watcher.stdout
        event = json.loads(watcher.stdout.readline())
        self.assertEqual((event["device"], event["plane"]), ("lo,lo", 1))
        self.finish(job)
        self.assertIn(event, self.ctl("events")["events"])
        listed = self.ctl("devices")["devices"]
        self.assertEqual([device["name"] for device in listed], ["mrc0"])

    def test_denials_say_which_device_they_are_of(self) -> None:
        self.ctl("deny plane1 -d lo,lo")
        self.assertIn("Nothing is denied on mrc0.", self.text("allow all"))
        self.assertEqual(len(self.ctl("deny -d lo,lo")["denials"]), 1)

    def test_a_device_of_another_file_can_be_named(self) -> None:
        config = self.write("other.toml", "[[device]]\nname = 'other'\n")
        self.start(PERF, "--self", *ENDLESS, MRC_CONFIG=config)
        self.wait_until(lambda: sum(self.plane_bytes()) > 0)
        self.assertTrue(self.ctl("stat -d other")["qps"])
        self.assertIn("-d): no such device", self.text("stat -d third", 1))

    def test_totals_add_up_over_processes_that_have_ended(self) -> None:
        for runs in [1, 2]:
            self.run_program(PERF, "write_bw", "--self", "-s1M", "-n9")
            self.assertEqual(self.total("bytes_received", "mrc0"),
                             runs * 9 * 2**20)
            self.assertEqual(self.total("plane_tx_bytes", "mrc0"),
                             self.total("bytes_sent", "mrc0"))

    def test_totals_do_not_fall_when_a_job_stops_or_is_killed(self) -> None:
        job = self.start(PERF, "--self", *ENDLESS)
        self.wait_until(lambda: self.total("plane_tx_bytes", "mrc0") > 0)
        self.assertNotRegex(self.text("metrics"), "mrc_plane_.*pid=")
        self.assertNotIn("pid=", self.text("metrics --no-pids"))
        for number in [signal.SIGSTOP, signal.SIGKILL]:
            before = self.total("plane_tx_bytes", "mrc0")
            job.send_signal(number)
            self.assertGreaterEqual(self.total("plane_tx_bytes", "mrc0"),
                                    before)

    def test_the_alerts_use_metrics_that_exist(self) -> None:
        self.start(PERF, "--self", *ENDLESS)
        self.wait_until(lambda: sum(self.plane_bytes()) > 0)
        rules = f"{EXAMPLES}/../packaging/monitoring/mrc-alerts.yml"
        with open(rules) as file:
            used = set(re.findall(r"mrc_(?!ctl)\w+", file.read()))
        given = re.findall(r"# TYPE (\w+)", self.text("metrics --no-pids"))
        self.assertIn("mrc_port_up", used)
        self.assertEqual(used - set(given), set())

    @unittest.skipUnless(shutil.which("promtool"), "needs promtool")
    def test_prometheus_takes_the_metrics_and_raises_the_alerts(self) -> None:
        self.run_program(PERF, "write_bw", "--self", "-n9")
        subprocess.run(["promtool", "check", "metrics"], text=True, check=True,
                       input=self.text("metrics --no-pids"))
        self.run_program("promtool", "test", "rules",
                         os.path.dirname(__file__) + "/alerts_test.yml")


class OtherLinks(CtlTest):
    def exercise(self, server: str, client: str) -> None:
        port = self.start_server(PERF, MRC_CONFIG=server)
        self.environment["MRC_CONFIG"] = client
        sender = self.start(PERF, *ENDLESS, "-p", port, "localhost")
        self.wait_until(lambda: self.idle_planes() == [])
        self.ctl("deny plane1")
        self.assertEqual(self.idle_planes(), [1])
        self.ctl("allow plane1")
        self.run_program(CONTROLLER, "down", "1")
        self.wait_until(lambda: self.idle_planes() == [0])
        self.run_program(CONTROLLER, "up", "1")
        peer = self.ctl(f"stat --pid {sender.pid}")["qps"][0]["peer"]
        planes = self.ctl(f"probe {peer} --timeout 1s")["planes"]
        self.assertTrue(all(plane["answered"] for plane in planes), planes)
        self.finish(sender)

    def test_udp(self) -> None:
        server, client = (
            self.write(
                f"{host}.toml",
                f"[[device]]\nlink = 'udp'\naddress = '127.0.0.{host}'\n"
                "[device.udp]\ninterfaces = ['lo', 'lo']\n",
            )
            for host in [1, 2]
        )
        self.exercise(server, client)
        self.assertIn("only SRv6", self.text("map", 1))
        self.assertIn("switches hash", self.text("deny plane0/t1.1", 1))

    @unittest.skipUnless(os.environ["MRC_HAS_DPDK"], "built without DPDK")
    def test_dpdk_ports_that_another_process_owns(self) -> None:
        configs = []
        for end in ["server", "client"]:
            with open(f"{EXAMPLES}/memif-{end}.toml") as file:
                text = file.read().replace("socket=", f"socket={os.getpid()}")
            configs.append(self.write(end + ".toml", text))
        self.exercise(*configs)


if __name__ == "__main__":
    unittest.main()
