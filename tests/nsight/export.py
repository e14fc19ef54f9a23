"""Small Nsight Systems exports. Times are microseconds. A table has only the columns given."""

import sqlite3
from collections import defaultdict
from contextlib import closing

MARK, PUSH_POP, START_END, DOMAIN = 34, 59, 60, 75
CUPTI = "CUPTI_ACTIVITY_KIND_"


def global_id(pid, tid=0):
    return 1 << 48 | pid << 24 | tid


class Export:
    def __init__(self):
        self.tables = defaultdict(list)
        self._domains = {}
        self._correlations = defaultdict(int)

    def add(self, table, start=None, end=None, **row):
        if start is not None:
            row |= {"start": 1000 * start, "end": None if end is None else 1000 * end}
        self.tables[table].append(row)
        return self

    def string(self, text):
        number = len(self.tables["StringIds"])
        self.add("StringIds", id=number, value=text)
        return number

    def nvtx(self, text, start, end=None, pid=1, tid=None, kind=PUSH_POP, domain=None, **row):
        thread = global_id(pid, tid or pid)
        if domain and (pid, domain) not in self._domains:
            number = self._domains[pid, domain] = 1 + sum(p == pid for p, _ in self._domains)
            named = {"eventType": DOMAIN, "text": domain, "domainId": number, "globalTid": thread}
            self.add("NVTX_EVENTS", -5, **named)
        row = {"domainId": self._domains.get((pid, domain), 0), "text": text} | row
        return self.add("NVTX_EVENTS", start, end, eventType=kind, globalTid=thread, **row)

    def horovod(self, domain, text, start, end, size=None, pid=1):
        """As Horovod's are: it ends on another thread, and a request's name is registered."""
        named = {"text": None, "textId": self.string(text)} if domain == "HorovodOps" else {}
        row = {"text": text, "int64Value": size, "endGlobalTid": global_id(pid, 99)} | named
        return self.nvtx(start=start, end=end, pid=pid, kind=START_END, domain=domain, **row)

    def request(self, start, end, size, pid=1, name="HorovodAllreduce"):
        return self.horovod("HorovodOps", name, start, end, size, pid)

    def work(self, table, start, end, at=None, pid=1, tid=None, device=0, stream=7, **row):
        """With its launch, unless `at` is None. Each process counts its correlations from 1."""
        self._correlations[pid] += 1
        linked = {"correlationId": self._correlations[pid]}
        if at is not None:
            call = {"nameId": self.string("cudaLaunchKernel_v7000"), **linked}
            self.add(f"{CUPTI}RUNTIME", at, at + 1, globalTid=global_id(pid, tid or pid), **call)
        place = {"deviceId": device, "streamId": stream, "globalPid": global_id(pid)}
        return self.add(f"{CUPTI}{table}", start, end, **place, **linked, **row)

    def kernel(self, name, start, end, **row):
        return self.work("KERNEL", start, end, demangledName=self.string(name), **row)

    def write(self, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(path)) as connection, connection:
            for table, rows in self.tables.items():
                if names := list(dict.fromkeys(name for row in rows for name in row)):
                    connection.execute(f"CREATE TABLE {table} ({', '.join(names)})")
                    values = [[row.get(name) for name in names] for row in rows]
                    marks = ", ".join("?" * len(names))
                    connection.executemany(f"INSERT INTO {table} VALUES ({marks})", values)
        return path
