"""The synthetic inputs and the observations that record_release.py and the golden tests share.

Everything here goes through the command or HTTP, so it runs against any release.
"""

import csv
import io
import json
import shutil
import zipfile
from contextlib import contextmanager
from pathlib import Path

import cv2
import httpx
import onnx

FIXTURE_DIRECTORY = Path(__file__).parent / "fixtures"
SEALED_DAY, *OPEN_DAYS = "2020-07-13", "2020-07-14", "2020-07-15"
EVENTS_PER_DAY = 180
PASSWORD = "golden-fixture-password"
# Withhold no row, and seal no further day as the stored backups age.
SETTINGS = {"min_judged": 1, "keep_days": 3650}
GROUPINGS = ("day,hour,line,region", "week,district,stop", "month,weekday,hexagon")
REGION_LONGITUDES = {"Ribeira": -38.525, "São Brás": -38.515}
LATITUDE = -12.995
VERDICT_CYCLE = ("mask", "mask", "none", "mask", "incorrect", "none", "no_face")
ENDPOINTS = (
    "counts.json?by=day",
    "changes.json?by=line&period=1",
    "teams.json?teams=2",
    "runs",
    "days",
    "cameras",
    "health",
    "audit",
)
CSV_ENDPOINTS = ("counts.csv?by=day", "changes.csv?by=line&period=1", "teams.csv?teams=2")


def load_fixture(name):
    return json.loads((FIXTURE_DIRECTORY / f"{name}.json").read_text())


def parse_csv(text):
    return list(csv.DictReader(io.StringIO(text)))


def read_backup_table(backup_path, table_name):
    with zipfile.ZipFile(backup_path) as archive:
        return parse_csv(archive.read(f"{table_name}.csv").decode())


def write_city(directory):
    """Write a GTFS feed and two square regions, and return the options of `maskmap city` that load them."""
    stops = [f"s{index},{name},{LATITUDE},{lon}" for index, (name, lon) in enumerate(REGION_LONGITUDES.items())]
    stop_times = [f"{trip},06:00:00,06:00:00,s{index},{index}" for trip in ("t1", "t2") for index in range(2)]
    tables = {
        "agency": ["agency_name,agency_url,agency_timezone", "Synthetic,https://example.org,America/Bahia"],
        "routes": ["route_id,route_short_name,route_long_name,route_type", "r1,0116,Coast,3", "r2,1637,Hills,3"],
        "trips": ["route_id,service_id,trip_id", "r1,all,t1", "r2,all,t2"],
        "stops": ["stop_id,stop_name,stop_lat,stop_lon", *stops],
        "stop_times": ["trip_id,arrival_time,departure_time,stop_id,stop_sequence", *stop_times],
    }
    with zipfile.ZipFile(directory / "feed.zip", "w") as feed:
        for name, lines in tables.items():
            feed.writestr(f"{name}.txt", "\n".join(lines))
    features = []
    for name, longitude in REGION_LONGITUDES.items():
        west, east = round(longitude - 0.005, 3), round(longitude + 0.005, 3)
        ring = [[west, -13], [east, -13], [east, -12.99], [west, -12.99], [west, -13]]
        geometry = {"type": "Polygon", "coordinates": [ring]}
        features.append({"type": "Feature", "properties": {"name": name}, "geometry": geometry})
    regions_path = directory / "regions.geojson"
    regions_path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return ["--gtfs", directory / "feed.zip", "--regions", regions_path, "--districts", regions_path]


def write_delivery(parent_directory, day, photo_directory):
    """Write EVENTS_PER_DAY events on `day`, and one row with an invalid timestamp."""
    delivery_directory = parent_directory / day
    shutil.copytree(photo_directory, delivery_directory / "photos")
    longitudes = list(REGION_LONGITUDES.values())
    lines = ["event,time,vehicle,line,latitude,longitude,photo"]
    for index in range(EVENTS_PER_DAY):
        # An event's key covers the vehicle's normalisation and both kinds of timestamp.
        vehicle, line = (("20417", "0116"), ("0123", "r2"), ("B-7", "1637"))[index % 3]
        utc_offset = "-03:00" if vehicle == "B-7" else ""
        timestamp = f"{day} {6 + index // 90:02}:{index % 60:02}:09{utc_offset}"
        verdict = VERDICT_CYCLE[(index + int(day[-2:])) % len(VERDICT_CYCLE)]
        lines.append(f"{index:03},{timestamp},{vehicle},{line},{LATITUDE},{longitudes[index % 2]},photos/{verdict}.jpg")
    lines.append(f"999,invalid,20417,0116,{LATITUDE},{longitudes[0]},photos/mask.jpg")
    (delivery_directory / "captures.csv").write_text("\n".join(lines))
    return delivery_directory


def write_labelled_photos(directory, photo_directory):
    """Write a directory that `train` and `evaluate` accept."""
    shutil.copytree(photo_directory, directory)
    rows = ["file,label", "mask.jpg,mask", "none.jpg,none", "incorrect.jpg,incorrect", "no_face.jpg,"]
    (directory / "labels.csv").write_text("\n".join(rows))
    return directory


def write_video(path, photo_path):
    frame = cv2.imread(str(photo_path))
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), 10, frame.shape[1::-1])
    for _ in range(8):
        writer.write(frame)
    writer.release()
    return path


def run_photo_commands(maskmap, directory, photo_directory):
    """Return the rows of each CSV that maskmap writes without a database, by the command's name."""
    delivery_directory = write_delivery(directory, SEALED_DAY, photo_directory)
    labelled_directory = write_labelled_photos(directory / "labelled", photo_directory)
    photo_path, report_path = photo_directory / "mask.jpg", directory / "report.html"
    maskmap("judge", delivery_directory, "--out", directory / "verdicts.csv")
    outputs = {
        "judge": (directory / "verdicts.csv").read_text(),
        "judge rejects": (directory / "verdicts.rejects.csv").read_text(),
        "detect": maskmap("detect", photo_path),
        "detect --hands --distancing": maskmap("detect", photo_path, "--hands", "--distancing"),
        "detect video": maskmap("detect", write_video(directory / "clip.mp4", photo_path)),
        "evaluate": maskmap("evaluate", labelled_directory, "--out", report_path),
    }
    (labelled_directory / "labels.csv").write_text(_add_boxes(labelled_directory, outputs["detect"]))
    for option in (("--detector", "one-stage"), ("--classifier", "classifier")):
        outputs[f"evaluate {option[0]}"] = maskmap("evaluate", labelled_directory, *option, "--out", report_path)
    return {name: parse_csv(text) for name, text in outputs.items()}


def _add_boxes(labelled_directory, detect_output):
    """Return the directory's labels.csv, with the first box in `detect_output` on every labelled face."""
    box = ",".join(parse_csv(detect_output)[0][column] for column in "xywh")
    rows = parse_csv((labelled_directory / "labels.csv").read_text())
    lines = [f"{row['file']},{row['label']},{box if row['label'] else ',,,'}" for row in rows]
    return "\n".join(["file,label,x,y,w,h", *lines])


@contextmanager
def connect_as_admin(maskmap, version):
    """Start `maskmap serve`, and yield an HTTP client that sends the token stored in the backup of `version`."""
    headers = {"Authorization": f"Bearer {load_fixture(f'backup-{version}')['admin_token']}"}
    with maskmap.run_server("serve") as url, httpx.Client(base_url=url, headers=headers, timeout=120) as client:
        yield client


def fetch_rest_tables(client, photo_directory):
    """Return the rows that each REST endpoint responds with. An object is one row."""
    tables = {path: parse_csv(client.get(f"/api/{path}").raise_for_status().text) for path in CSV_ENDPOINTS}
    for path in ENDPOINTS:
        body = client.get(f"/api/{path}").raise_for_status().json()
        tables[path] = body if isinstance(body, list) else [body]
    upload = {"photos": (photo_directory / "mask.jpg").read_bytes()}
    prediction = client.post("/api/judge", files=upload).raise_for_status().json()
    return tables | {
        "judge": [prediction],
        "judge photos": prediction["photos"],
        "judge faces": prediction["photos"][0]["faces"],
    }


def describe_columns(rows):
    """Return the columns of `rows` in order, and those among them that have a value in some row."""
    columns = list(rows[0])
    populated = [column for column in columns if any(row[column] not in ("", None) for row in rows)]
    return {"columns": columns, "populated": populated}


def describe_openapi(schema):
    """Return the `operationId`, parameters and body fields of each operation in the OpenAPI `schema`."""
    operations = {}
    for path, methods in schema["paths"].items():
        for method, operation in methods.items():
            parameters = {f"{item['in']} {item['name']}": item["required"] for item in operation.get("parameters", [])}
            for content in operation.get("requestBody", {}).get("content", {}).values():
                body_name = content["schema"]["$ref"].rpartition("/")[2]
                body = schema["components"]["schemas"][body_name]
                parameters |= {f"body {name}": name in body.get("required", []) for name in body["properties"]}
            operations[f"{method.upper()} {path}"] = {"id": operation["operationId"], "required": parameters}
    return operations


def describe_model_file(path):
    """Return the names of the inputs, outputs and Keras weights in the ONNX file at `path`."""
    graph = onnx.load(path).graph
    is_derived = path.name.endswith(".bytes.onnx")  # ONNX Runtime's quantiser names these tensors
    return {
        "inputs": [tensor.name for tensor in graph.input],
        "outputs": [tensor.name for tensor in graph.output],
        "weights": [] if is_derived else sorted(tensor.name for tensor in graph.initializer if "/" in tensor.name),
    }
