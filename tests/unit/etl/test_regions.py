"""Region files: formats, encodings, repairs and the choice of the name field."""

import json

import geopandas as gpd
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from etl.city.regions import assign_districts, read_regions
from etl.errors import InputError
from tests.fixtures import factories

OPEN_RING = [[0, 0], [1, 0], [1, 1], [0, 1]]
KML_FOLDER = (
    "<Folder><name>{0}</name><Placemark><name>{0}</name><Polygon><outerBoundaryIs><LinearRing><coordinates>"
    "{1},0 {1},1 9,1 {1},0</coordinates></LinearRing></outerBoundaryIs></Polygon></Placemark></Folder>"
)


def read_test_regions(path, name_field=None, crs=None):
    return read_regions(path, name_field, crs, "--name-field")


def build_feature(rings, **properties):
    return {"type": "Feature", "properties": properties, "geometry": {"type": "Polygon", "coordinates": rings}}


def write_geojson(directory, features, encoding="utf-8"):
    path = directory / "regions.geojson"
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}, ensure_ascii=False), encoding)
    return path


@pytest.mark.parametrize(
    ("path", "crs", "expected_count", "expected_name"),
    [
        ("salvador/bairros.geojson", None, 170, "Pituba"),
        ("salvador/LIMITE_BAIRRO.zip", None, 163, "Itapuã"),
        ("others/berliner-bezirke.kml", None, 12, "Neukölln"),
        ("others/saopaulo_distritos/SIRGAS_SHP_distrito_polygon.shp", "EPSG:31983", 96, "MOEMA"),
    ],
)
def test_real_file_is_read_with_inferred_name_field(shared_directory, path, crs, expected_count, expected_name):
    regions = read_test_regions(shared_directory / "cities" / path, crs=crs)
    assert len(regions) == expected_count
    assert expected_name in set(regions["name"])
    assert regions.is_valid.all()


def test_missing_coordinate_system_requires_crs_option(shared_directory):
    with pytest.raises(InputError, match="--crs"):
        read_test_regions(shared_directory / "cities/others/saopaulo_distritos")


def test_salvador_district_assignment_matches_published_counts(shared_directory):
    districts_path = shared_directory / "cities/salvador/prefeituras.geojson"
    regions = read_test_regions(districts_path.with_name("bairros.geojson"))
    expected_counts = dict(gpd.read_file(districts_path)[["nome", "n_bairros"]].to_numpy())
    assert assign_districts(regions, read_test_regions(districts_path)).value_counts().to_dict() == expected_counts


def test_self_intersection_is_repaired_and_features_with_one_name_are_merged(tmp_path, caplog):
    polygons = [shapely.Polygon([(0, 0), (1, 1), (1, 0), (0, 1)]), shapely.box(2, 0, 3, 1)]
    gpd.GeoDataFrame({"Name": ["A", "A "]}, geometry=polygons, crs=4326).to_file(tmp_path / "r.gpkg")
    assert [geometry.area for geometry in read_test_regions(tmp_path / "r.gpkg").geometry] == [1.5]
    assert "are merged: 'A'" in caplog.text


def test_open_rings_are_closed_and_dropped_features_are_reported(tmp_path, caplog):
    features = [
        build_feature([OPEN_RING], name="Open"),
        build_feature([OPEN_RING, OPEN_RING[:2]], name="Degenerate hole"),
        build_feature([OPEN_RING[:2]], name="Degenerate"),
        build_feature([OPEN_RING], name="Mistyped") | {"type": "feature"},
    ]
    regions = read_test_regions(write_geojson(tmp_path, features))
    assert dict(zip(regions["name"], shapely.area(regions.geometry), strict=True)) == {"Degenerate hole": 1, "Open": 1}
    assert "left out: 'Degenerate'" in caplog.text
    assert "1 features are left out" in caplog.text


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_names_are_decoded_without_an_encoding_declaration(tmp_path, encoding):
    geojson_path = write_geojson(tmp_path, [build_feature([OPEN_RING], name="São Brás")], encoding)
    (tmp_path / "r.kml").write_text(f"<kml><Document>{KML_FOLDER.format('São Brás', 1)}</Document></kml>", encoding)
    factories.build_regions().to_file(tmp_path / "r.shp", encoding=encoding)
    (tmp_path / "r.cpg").unlink()
    for path in (geojson_path, tmp_path / "r.kml", tmp_path / "r.shp"):
        assert "São Brás" in set(read_test_regions(path)["name"])


def test_ambiguous_name_fields_are_listed(tmp_path):
    factories.build_regions().assign(a=list("xyz")).rename(columns={"name": "b"}).to_file(tmp_path / "r.geojson")
    with pytest.raises(InputError, match=r"--name-field: b \(Ribeira\), a \(x\)"):
        read_test_regions(tmp_path / "r.geojson")


@pytest.mark.parametrize("municipalities", ["AAA", "AAB"])
def test_name_field_of_parent_area_is_not_chosen_silently(tmp_path, municipalities):
    features = [
        build_feature([OPEN_RING], NM_MUN=municipality, BAIRRO=name)
        for municipality, name in zip(municipalities, "xyz", strict=True)
    ]
    with pytest.raises(InputError, match=r"--name-field: NM_MUN \(A\), BAIRRO \(x\)"):
        read_test_regions(write_geojson(tmp_path, features))


@settings(max_examples=20)
@given(
    suffix=st.sampled_from([".geojson", ".gpkg", ".kml", ".shp", ".shp.zip"]),
    crs=st.sampled_from([4326, 31984, 3857]),
    is_reversed=st.booleans(),
    has_z=st.booleans(),
)
def test_format_projection_and_winding_do_not_change_regions(tmp_path_factory, suffix, crs, is_reversed, has_z):
    expected = factories.build_regions()[["name", "geometry"]].sort_values("name", ignore_index=True)
    projected = expected.to_crs(4326 if suffix == ".kml" else crs)
    geometries = projected.reverse() if is_reversed else projected.geometry
    path = tmp_path_factory.mktemp("regions") / f"r{suffix}"
    projected.set_geometry(geometries.force_3d(12) if has_z else geometries).to_file(path)
    actual = read_test_regions(path)
    assert actual["name"].tolist() == expected["name"].tolist()
    assert shapely.hausdorff_distance(actual.geometry, expected.geometry).max() < 1e-6


def test_kml_folders_are_read_together(tmp_path):
    folders = KML_FOLDER.format("North", 1) + KML_FOLDER.format("South", 2)
    (tmp_path / "r.kml").write_text(f"<kml><Document>{folders}</Document></kml>")
    assert read_test_regions(tmp_path / "r.kml")["name"].tolist() == ["North", "South"]


def test_geopackage_must_have_one_polygon_layer(tmp_path):
    regions, path = factories.build_regions(), tmp_path / "r.gpkg"
    regions.set_geometry(regions.representative_point()).to_file(path, layer="centres")
    regions.to_file(path, layer="new")
    assert len(read_test_regions(path)) == 3
    regions.to_file(path, layer="old")
    with pytest.raises(InputError, match=r"several layers of polygons \(new, old\)"):
        read_test_regions(path)
