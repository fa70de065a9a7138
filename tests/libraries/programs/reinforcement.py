"""stable-baselines: each algorithm that needs no MPI takes some steps, and PPO2 learns a copy."""

import numpy as np
from stable_baselines import A2C, ACER, ACKTR, DQN, PPO2, SAC, TD3
from stable_baselines.common.identity_env import IdentityEnv, IdentityEnvBox

model = PPO2("MlpPolicy", IdentityEnv(3), n_steps=64, learning_rate=3e-3, gamma=0.1, seed=0)
model.learn(2000).save("copying")
assert list(PPO2.load("copying").predict(np.arange(3), deterministic=True)[0]) == [0, 1, 2]

for model in (
    A2C("MlpLstmPolicy", IdentityEnv(3), policy_kwargs={"n_lstm": 8}),
    ACER("MlpPolicy", IdentityEnv(3), replay_start=40),
    ACKTR("MlpPolicy", IdentityEnv(3), n_steps=4),
    DQN("MlpPolicy", IdentityEnv(3), learning_starts=50, prioritized_replay=True),
    SAC("MlpPolicy", IdentityEnvBox(), learning_starts=70),
    TD3(
        "MlpPolicy",
        IdentityEnvBox(),
        learning_starts=70,
        batch_size=16,
        train_freq=10,
        gradient_steps=5,
    ),
):
    before = model.get_parameters()
    after = model.learn(120).get_parameters()
    assert all(np.isfinite(value).all() for value in after.values()), model
    assert any((before[name] != after[name]).any() for name in before), model
