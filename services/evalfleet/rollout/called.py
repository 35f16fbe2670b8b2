"""Builds the actor for policies that are called: the user's Python, and ONNX models."""

import numpy as np
from gymnasium.spaces import Box

from evalfleet.actors.calling.actor import AgentSpaces, CallingActor
from evalfleet.actors.calling.arranged import Arranged, arranged_space
from evalfleet.actors.calling.network_io import NetworkIO
from evalfleet.actors.calling.python import PythonActor
from evalfleet.actors.calling.team import CalledKernels, CallingTeam, Member
from evalfleet.actors.sizing import SizedPolicy, with_their_weights
from evalfleet.envs import spaces
from evalfleet.envs.environment import Environment
from evalfleet.policies.onnx.policy import require
from evalfleet.policies.own import Pickled
from evalfleet.policies.team import Team
from evalfleet.spec.options import Setup


def calling_actor(
    setup: Setup, environment: Environment, policies: list[SizedPolicy]
) -> CallingActor:
    if not environment.agents:
        own = AgentSpaces(*environment.spaces, environment.flatten, environment.decode)
        return _of_agent(setup, policies[0], own)
    members, shared = {}, not isinstance(setup.policy, Team)
    for sized, weights in with_their_weights(policies, environment.agents, shared):
        observation, action = (space[sized.agent.name] for space in environment.spaces)
        flatten = spaces.encoder(observation) or np.asarray
        own = AgentSpaces(observation, action, flatten, spaces.decoder(action))
        members[sized.agent.name] = Member(_of_agent(setup, sized, own), weights)
    return CallingTeam([members[agent.name] for agent in environment.agents])


def _of_agent(setup: Setup, sized: SizedPolicy, own: AgentSpaces) -> CallingActor:
    if sized.fit.unrounded:
        own = own._replace(decode=spaces.decoder(Box(-np.inf, np.inf, own.action.shape, float)))
    if not (layout := sized.fit.layout):
        return _of_policy(setup, NetworkIO(sized, own))
    space = arranged_space(own.observation, layout)
    arranged = own._replace(observation=space, flatten=spaces.encoder(space) or np.asarray)
    return Arranged(_of_policy(setup, NetworkIO(sized, arranged)), own.observation, layout)


def _of_policy(setup: Setup, io: NetworkIO) -> CallingActor:
    sized = io.sized
    if isinstance(sized.policy, Pickled):
        return PythonActor(sized.policy, io, setup.actions == "sampled")
    if sized.network:
        return CalledKernels(io)
    require("onnxruntime", "where the workers run")
    from evalfleet.actors.calling.onnx import OnnxActor

    assert sized.graph
    return OnnxActor(sized.graph, io)
