import lightning
import pytest
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from trainers import Recorder, epochs, fit, numbers

pytestmark = pytest.mark.filterwarnings("ignore")


def resumes(folder, pipeline, saving, model=Recorder, **options):
    """The steps of a whole run, after checking that each of its checkpoints goes on with the rest of them."""
    saver = ModelCheckpoint(folder, "{step}", save_top_k=-1, auto_insert_metric_name=False, **saving)
    whole = fit(model(), pipeline.loader("torch"), callbacks=[saver], **options)
    saved = {int(path.stem.partition("-")[0]): path for path in folder.glob("*.ckpt")}
    assert len(saved) > 1
    for done, path in sorted(saved.items()):
        assert fit(model(), pipeline.loader("torch"), path, **options) == whole[done:], done
    return whole


class Validated(Recorder):
    def val_dataloader(self):
        return numbers(4).distribute(2, uneven=True).loader("torch")

    def validation_step(self, batch):
        assert batch["valid"].all()


class Estimating(Recorder):
    def configure_optimizers(self):
        assert self.trainer.estimated_stepping_batches
        return super().configure_optimizers()


EACH_STEP, EACH_EPOCH = {"every_n_train_steps": 1}, {}


@pytest.mark.parametrize("has_length", [True, False])
@pytest.mark.parametrize("limit", [{"max_epochs": 3}, {"max_steps": 9}], ids=str)
@pytest.mark.parametrize(
    ("saving", "model"),
    [
        (EACH_STEP, Recorder),
        (EACH_EPOCH, Recorder),
        (EACH_STEP, Validated),
        ({"save_on_train_epoch_end": False}, Validated),
        (EACH_STEP, Estimating),
    ],
)
def test_every_checkpoint_resumes_with_the_next_batch(tmp_path, has_length, limit, saving, model):
    pipeline = numbers(10, has_length).distribute(4)
    assert resumes(tmp_path, pipeline, saving, model, **limit) == epochs(pipeline, 3)


@pytest.mark.parametrize("saving", [EACH_STEP, EACH_EPOCH])
@pytest.mark.parametrize("limit", [{"max_epochs": 3}, {"max_steps": 6}], ids=str)
def test_epochs_that_lightning_cuts_short(tmp_path, saving, limit):
    endless, finite = numbers(10).repeat().distribute(4), numbers(10).distribute(4)
    assert resumes(tmp_path / "a", endless, saving, limit_train_batches=2, **limit) == epochs(endless, 1, 6)
    assert resumes(tmp_path / "b", finite, saving, limit_train_batches=2, **limit) == epochs(finite, 3, 2)


@pytest.mark.parametrize("has_length", [True, False])
def test_a_run_that_saves_again_as_soon_as_it_has_resumed(tmp_path, has_length):
    pipeline, path = numbers(10, has_length).distribute(4), None
    for name, at_epochs_end in (("a", False), ("b", True)):
        saver = ModelCheckpoint(tmp_path / name, "{step}", save_top_k=-1, save_on_train_epoch_end=at_epochs_end)
        fit(Validated(), pipeline.loader("torch"), path, callbacks=[saver], max_epochs=2)
        path = tmp_path / name / "step=3.ckpt"
    assert fit(Validated(), pipeline.loader("torch"), path, max_epochs=2) == epochs(pipeline, 2)[3:]


def test_a_short_loader_that_is_cycled_beside_a_long_one(tmp_path):
    class Both(Recorder):
        def training_step(self, batch):
            return super().training_step({name: torch.cat([it[name] for it in batch]) for name in ("n", "valid")})

    class Pair:
        def loader(self, framework):
            return [numbers(count).distribute(4).loader(framework) for count in (6, 10)]

    short, long = epochs(numbers(6).distribute(4), 4), epochs(numbers(10).distribute(4), 2)
    expected = [first + second for first, second in zip(short[:3] + short[4:7], long, strict=True)]
    assert resumes(tmp_path, Pair(), EACH_STEP, Both, max_epochs=2) == expected


def test_a_checkpoint_after_fit_and_a_second_fit_lose_no_batch(tmp_path):
    pipeline, model = numbers(10).repeat().distribute(4), Recorder()
    loader = pipeline.loader("torch")
    fit(model, loader, max_steps=3)
    model.trainer.save_checkpoint(tmp_path / "last.ckpt")
    assert fit(Recorder(), pipeline.loader("torch"), tmp_path / "last.ckpt", max_steps=6) == epochs(pipeline, 1, 6)[3:]
    model.trainer.fit_loop.epoch_loop.max_steps = 6
    model.trainer.fit(model, loader)
    assert model.seen == epochs(pipeline, 1, 6)


@pytest.mark.parametrize("has_length", [True, False])
def test_a_loader_that_is_made_anew_for_each_epoch_gets_a_new_order(has_length):
    pipeline = numbers(10, has_length).distribute(4)

    class Data(lightning.LightningDataModule):
        def train_dataloader(self):
            return pipeline.loader("torch")

    assert fit(Recorder(), Data(), max_epochs=3, reload_dataloaders_every_n_epochs=1) == epochs(pipeline, 3)


def test_the_package_under_its_other_name(tmp_path):
    import pytorch_lightning

    class Model(pytorch_lightning.LightningModule):
        def training_step(self, batch):
            seen.append(batch["n"].tolist())

        def configure_optimizers(self):
            return torch.optim.SGD([torch.nn.Parameter(torch.zeros(1))])

    pipeline, seen, path = numbers(10).repeat().distribute(4), [], None
    for steps in (2, 4):
        trainer = pytorch_lightning.Trainer(max_steps=steps, barebones=True, accelerator="cpu")
        trainer.fit(Model(), pipeline.loader("torch"), ckpt_path=path)
        trainer.save_checkpoint(path := tmp_path / "last.ckpt")
    assert seen == epochs(pipeline, 1, 4)
