"""The conditional Wasserstein GAN of Leonhardt et al. (2022), with snapshot ensembles."""

import dataclasses
from typing import Any

import numpy as np

from baselines.backend import tf
from baselines.ground import regions
from baselines.ground.patches import Patches
from baselines.training import optimizers
from baselines.training.loop import Batch, Trainable
from biomass.calibration import noise
from biomass.calibration.forecast import Forecast
from biomass.core.member import Member, masked_mean
from biomass.core.options import CwganOptions
from biomass.core.trainer import Ensemble, Trainer
from biomass.kriging.moments import FIELDS
from biomass.methods import unet
from biomass.methods.crps import FieldGenerator
from biomass.methods.deterministic import independent_pixels, positive

_REFERENCE_SAMPLES = 8
_LEAST_SPREAD = 2e-3


class PaperGenerator(Member):
    """Three numbers of noise enter the U-Net with the bands, so each sample is one pass."""

    output_channels = 1
    noise_channels = 3

    def _run(self, network: Any, x: Any, valid: Any, z: Any) -> Any:
        return positive(network(tf.concat([x, z[:, None, None] * valid], axis=-1), valid))[..., 0]

    def _latents(self, keys: Any) -> Any:
        return tf.transpose(noise.normals(keys, FIELDS, self.noise_channels))

    def forecast_for(self, network: Any, x: Any, valid: Any, keys: Any) -> Forecast:
        def samples(keys: Any) -> Any:
            def one(z: Any) -> Any:
                return self._run(network, x[None], valid[None], z[None])[0]

            return tf.transpose(
                tf.map_fn(one, self._latents(keys), parallel_iterations=1), [1, 2, 0]
            )

        # Calibration needs a centre and a spread that do not depend on the samples asked for.
        reference = samples(noise.mix(-1, tf.range(_REFERENCE_SAMPLES)))
        mean, variance = tf.nn.moments(reference, axes=[-1], keepdims=True)
        stddev = tf.sqrt(variance + _LEAST_SPREAD**2)
        gaussian = independent_pixels(mean, stddev)
        lacking = gaussian.shares * tf.square(_LEAST_SPREAD / stddev)
        return Forecast(gaussian.quantiles, lacking, (samples(keys) - mean) / stddev)

    def generate(self, x: Any, valid: Any, seeds: Any) -> Any:
        def network(x: Any, valid: Any) -> Any:
            return self.network([x, valid], training=True)

        return self._run(network, x, valid, self._latents(noise.mix(seeds)))

    def loss_of(self, x: Any, valid: Any, label: Any, labelled: Any, seeds: Any) -> Any:
        return masked_mean(tf.square(self.generate(x, valid, seeds) - label), labelled)


class Cwgan(Trainable):
    """One step is `critic_updates` updates of the critic, then one of the generator.

    A batch holds patches for each on its second axis: the critic's, the generator's labelled
    patches, and last the patches on which the critic judges the generator.
    """

    def __init__(self, generator: FieldGenerator | PaperGenerator, options: CwganOptions) -> None:
        super().__init__()
        self.generator, self.options = generator, options
        bands = len(generator.scaling.centre)
        self.critic = unet.build_critic(bands + 1, options.patch_size, options.critic_width)
        self.optimizer = optimizers.build(options, generator.network.trainable_variables)
        plain = dataclasses.replace(options, weight_decay=0.0)
        self.critic_optimizer = optimizers.build(plain, self.critic.trainable_variables)

    def optimizers(self) -> list[Any]:
        return [self.optimizer, self.critic_optimizer]

    def _judge(self, x: Any, biomass: Any, labelled: Any) -> Any:
        # Real and generated maps lose the same pixels, so gaps cannot tell them apart.
        return self.critic(tf.concat([x, (biomass * labelled)[..., None]], axis=-1))

    def _critic_objective(self, batch: dict[str, Any]) -> dict[str, Any]:
        x, valid, real, labelled, seeds = self.generator.scaled(batch)
        fake = tf.stop_gradient(self.generator.generate(x, valid, seeds))
        distance = tf.reduce_mean(self._judge(x, real, labelled) - self._judge(x, fake, labelled))
        loss = -distance
        if self.options.gradient_penalty:
            share = tf.cast(seeds % 1024, tf.float32)[:, None, None] / 1023
            between = fake + share * (real - fake)
            with tf.GradientTape() as tape:
                tape.watch(between)
                verdict = self._judge(x, between, labelled)
            slope = tf.sqrt(
                tf.reduce_sum(tf.square(tape.gradient(verdict, between)), (1, 2)) + 1e-12
            )
            loss += self.options.gradient_penalty * tf.reduce_mean(tf.square(tf.nn.relu(slope - 1)))
        return {"loss": loss, "distance": distance}

    def _generator_objective(
        self, labelled: dict[str, Any], judged: dict[str, Any]
    ) -> dict[str, Any]:
        x, valid, _, shown, seeds = self.generator.scaled(judged)
        verdict = tf.reduce_mean(self._judge(x, self.generator.generate(x, valid, seeds), shown))
        loss = -self.options.adversarial_weight * verdict
        if self.options.crps_weight:
            loss += self.options.crps_weight * self.generator.loss_of(
                *self.generator.scaled(labelled)
            )
        return {"loss": loss}

    def _clip_critic(self, _: Any = None) -> None:
        limit = self.options.weight_clip
        for variable in self.critic.trainable_variables:
            variable.assign(tf.clip_by_value(variable, -limit, limit))

    def train_step(self, batch: dict[str, Any]) -> dict[str, Any]:
        count = self.options.critic_updates + 2
        *for_critic, labelled, judged = (
            {k: v[:, i] for k, v in batch.items()} for i in range(count)
        )
        for patches in for_critic:
            variables = self.critic.trainable_variables
            critic = self.descend(self.critic_optimizer, variables, self._critic_objective, patches)
            if self.options.weight_clip:
                tf.distribute.get_replica_context().merge_call(self._clip_critic)
        variables = self.generator.network.trainable_variables
        scalars = self.descend(
            self.optimizer, variables, self._generator_objective, labelled, judged
        )
        return scalars | {"wasserstein_distance": critic["distance"]}


def train(trainer: Trainer, options: CwganOptions) -> Ensemble:
    kind = PaperGenerator if options.generator == "paper" else FieldGenerator
    generator: Any = trainer.build(kind)
    patches = trainer.patches()
    if options.pretrain_steps:
        generator.network.set_weights(
            trainer.fit(
                "pretraining",
                generator,
                patches,
                options.pretrain_steps,
                anneal=kind is FieldGenerator,
                learning_rate=options.pretrain_learning_rate,
            ).best()
        )
    with trainer.devices.scope():
        model = Cwgan(generator, options)
    extra = regions.whole(trainer.data.unlabelled)
    unlabelled = Patches(extra, options, [options.seed]) if extra else None

    def batches(step: int) -> Batch:
        parts = [patches(step, draw + 1) for draw in range(options.critic_updates + 1)]
        judged = parts[-1]
        if unlabelled and step >= options.train_steps:
            judged = unlabelled(step)
            # The critic has only seen maps with the labels' gaps, so these get such gaps too.
            judged["label"] = np.where(
                np.isfinite(judged["image"][..., 0]), parts[-1]["label"], np.nan
            )
        return {key: np.stack([part[key] for part in (*parts, judged)], axis=1) for key in judged}

    return trainer.ensemble(kind, trainer.fit_snapshots(model, generator, batches, options))
