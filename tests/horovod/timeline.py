"""Small Horovod timelines. Times are microseconds."""

import json


class Timeline:
    def __init__(self):
        self.events = []

    def add(self, tensor, letter, time, name=None, **more):
        named = {} if name is None else {"name": name}
        self.events.append((tensor, {"ph": letter, **named, "ts": time, **more}))
        return self

    def negotiate(self, tensor, start, end, ready=None, operation="ALLREDUCE"):
        """`ready` maps each rank to its time. An `end` of None leaves it open."""
        self.add(tensor, "B", start, f"NEGOTIATE_{operation}")
        for rank, time in (ready or {}).items():
            self.add(tensor, "X", time, str(rank), dur=0)
        return self if end is None else self.add(tensor, "E", end)

    def operate(self, tensor, start, end, shape="[10]", dtype="float32", name="ALLREDUCE", **parts):
        self.add(tensor, "B", start, name)
        for activity, (begin, finish) in parts.items():
            self.add(tensor, "B", begin, activity).add(tensor, "E", finish)
        output = {"args": {"dtype": dtype, "shape": shape}} if shape else {}
        return self.add(tensor, "E", end, **output)

    def write(self, path, epoch_us=None):
        """Without a wall-clock time it is as up to 0.20.0: a line an event, and never closed."""
        pids, texts = {}, []
        for tensor, event in sorted(self.events, key=lambda pair: pair[1]["ts"]):
            if tensor and tensor not in pids:
                pid = pids[tensor] = len(pids) + 1
                named = f'"pid": {pid}, "args": {{"name": "{tensor}"}}'  # Horovod escapes nothing
                texts.append(f'{{"name": "process_name", "ph": "M", {named}}}')
            texts.append(json.dumps(event | ({"pid": pids[tensor]} if tensor else {})))
        path.parent.mkdir(parents=True, exist_ok=True)
        if epoch_us is None:
            path.write_text("[\n" + "".join(f"{text},\n" for text in texts))
        else:
            args = {"start_time_since_epoch_in_micros": epoch_us}
            anchor = json.dumps({"name": "process_name", "ph": "M", "pid": 0, "args": args})
            path.write_text(f"[\n{anchor},\n{','.join(texts)}]")
        return path
