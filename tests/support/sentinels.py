"""A primary, two replicas and three Sentinels, all real processes."""

import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import redis

from servers import DURABLE, PROGRAM, RedisServer, free_port, until

NAME = "labels"


class Replicated:
    def __init__(self, folder, query=""):
        folders = [Path(folder) / f"redis{number}" for number in range(3)]
        for each in folders:
            each.mkdir()
        self.servers = [RedisServer(each, *DURABLE, "--repl-diskless-sync-delay", 0) for each in folders]
        first, ports = self.servers[0].port, [free_port() for _ in folders]
        for replica in self.servers[1:]:
            replica.client.replicaof("127.0.0.1", first)
        until(lambda: self._replicas_online(self.servers[0]) == 2)
        self._processes = [self._start_sentinel(each, port, first) for each, port in zip(folders, ports, strict=True)]
        self._sentinels = [redis.Redis("127.0.0.1", port, protocol=2) for port in ports]
        login = self.servers[0].url.removeprefix("redis://").partition("127.0.0.1")[0]
        self.url = f"redis+sentinel://{login}{','.join(f'127.0.0.1:{port}' for port in ports)}/{NAME}{query}"
        until(self.is_whole)

    @staticmethod
    def _start_sentinel(folder, port, primary):
        (config := folder / "sentinel.conf").write_text(
            f"port {port}\nbind 127.0.0.1\nsentinel monitor {NAME} 127.0.0.1 {primary} 2\n"
            f"sentinel down-after-milliseconds {NAME} 2000\nsentinel failover-timeout {NAME} 4000\n"
        )
        return subprocess.Popen([PROGRAM, config, "--sentinel"], cwd=folder, stdout=subprocess.DEVNULL)

    @staticmethod
    def _replicas_online(server):
        info = server.client.info("replication")
        return sum(info[f"slave{k}"]["state"] == "online" for k in range(info["connected_slaves"]))

    def primary(self):
        port = self._sentinels[0].sentinel_master(NAME)["port"]
        return next(server for server in self.servers if server.port == port)

    def is_whole(self):
        """Whether every Sentinel knows of all the others, and both replicas follow the primary."""
        with suppress(redis.ConnectionError):
            views = [sentinel.sentinel_master(NAME) for sentinel in self._sentinels]
            known = {(view["port"], view["num-slaves"], view["num-other-sentinels"]) for view in views}
            return known == {(self.primary().port, 2, 2)} and self._replicas_online(self.primary()) == 2

    def hold_back(self, count):
        """Cut so many replicas off. Merely stopping one would leave the writes waiting in its socket."""
        primary = self.primary()
        for replica in [server for server in self.servers if server is not primary][:count]:
            replica.client.config_set("masteruser", "nobody", "masterauth", "wrong")
            replica.client.client_kill_filter(_type="master")

    def end(self, primary, how):
        primary.process.send_signal(how)
        self._ended_by = how
        for replica in [server for server in self.servers if server is not primary]:
            replica.client.config_set("masteruser", "", "masterauth", "")

    def bring_back(self, server):
        """It still takes itself for the primary, until the Sentinels tell it otherwise."""
        if self._ended_by == signal.SIGSTOP:
            server.process.send_signal(signal.SIGCONT)
        else:
            server.process.wait()
            server.start()

    def stop(self):
        for process in self._processes:
            process.kill()
            process.wait()
        for server in self.servers:
            server.stop()
