"""Placebo campaigns on single lines of the demo's city, during its real regional campaign."""

from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest

from analysis.effects.policy_effects import estimate_policy_effect
from analysis.rate_repository import RateRepository, RateRepositoryProvider
from db.aggregates import aggregate_writer
from db.repositories import days, events, policies
from db.repositories.policies import Policy
from demo.passengers import CAMPAIGN_START_DAY, PassengerSimulator
from demo.synthetic_city import generate_city
from etl.aggregation import load_spatial_joiner
from etl.city.city_loader import load_city


def test_placebo_that_overlaps_a_real_campaign_is_significant_in_two_to_eight_percent_of_trials(empty_engine):
    rng = np.random.default_rng(0)
    load_city(empty_engine, *generate_city(rng))
    with empty_engine.begin() as connection:
        simulator = PassengerSimulator(load_spatial_joiner(connection), 33_600, 5000, rng)
        model = events.get_or_create_model_id(connection, "simulated")
        for day in simulator.list_days(50)[:-1]:  # a line's rate really falls on the last day
            aggregate_writer.replace_counts(connection, day, simulator.simulate_day(day).assign(model=model))
            days.record_day(connection, day, loaded=True)
        campaign = simulator.policies[-1]
        policies.save_policy(connection, campaign)
    repository = RateRepositoryProvider(empty_engine, 10).get_current()
    assert estimate_policy_effect(repository, campaign).conclusion == "rose"

    conclusions = [
        estimate_policy_effect(repository, Policy("Placebo", start_date, lines=(line,))).conclusion
        for line in repository.city_metadata.line_names
        for start_date in (CAMPAIGN_START_DAY + timedelta(offset) for offset in (-7, 0, 7))
    ]
    assert set(conclusions) <= {"rose", "fell", "unclear"}
    assert 0.02 <= 1 - conclusions.count("unclear") / len(conclusions) <= 0.08

    # Among 200 placebos, each on one line or on one line in one region, the real campaign is still estimated.
    metadata = repository.city_metadata
    placebos = [
        Policy(
            f"Placebo {index}",
            CAMPAIGN_START_DAY - timedelta(int(rng.integers(-14, 300))),
            lines=(str(rng.choice(list(metadata.line_names))),),
            regions=tuple(rng.choice(list(metadata.region_districts), index % 2).tolist()),
        )
        for index in range(200)
    ]
    crowded_repository = RateRepository(empty_engine, replace(metadata, policies=[campaign, *placebos]), 10)
    expected = estimate_policy_effect(repository, campaign).estimate
    assert estimate_policy_effect(crowded_repository, campaign).estimate == pytest.approx(expected, abs=0.02)
