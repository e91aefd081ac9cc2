"""Every way of installing the bundle gives a working naiad outside the checkout."""

import zipfile

import pytest

pytestmark = [pytest.mark.packaging, pytest.mark.timeout(3600)]


def test_from_a_folder(environment, checkout):
    environment.install(".", cwd=checkout)
    environment.check_that_naiad_works()


def test_from_a_git_url(environment, checkout):
    environment.install(f"git+{checkout.as_uri()}")
    environment.check_that_naiad_works()


def test_from_the_bundles_wheel(environment, bundle_wheel):
    environment.install(bundle_wheel)
    environment.check_that_naiad_works()


def test_the_members_hold_the_bundles_files_each_once(bundle_wheel, wheels):
    def files(wheel):
        with zipfile.ZipFile(wheel) as archive:
            return [name for name in archive.namelist() if ".dist-info/" not in name]

    members = [wheel for name, wheel in wheels.items() if name.startswith("naiad-")]
    separate = [name for wheel in members for name in files(wheel)]
    assert sorted(separate) == sorted(files(bundle_wheel))
    assert [name for name in separate if not name.startswith("naiad/")] == []


def test_only_wheels_with_native_code_are_tied_to_a_platform(checkout, wheels):
    for name, wheel in wheels.items():
        has_native_code = (checkout / "packages" / name / "native").is_dir()
        assert wheel.name.endswith("-py3-none-any.whl") != has_native_code
