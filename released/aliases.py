"""Every released name that has since moved or changed, and what stands for it today.

A target is `module:name`. Those in `released.adapters` have no living twin with their signature.
"""

MODULES = {
    "devices.opened": "devices.hardware",
    "tasks.description": "tasks.config",
    "tasks.talk": "tasks.terminal",
    "tasks.use": "tasks.evaluate",
    "training.team": "training.distributed",
}

NAMES = {
    "data.corpus:Batch": "batch:Batch",
    "devices.opened:Opened": "devices.hardware:Hardware",
    "devices.tuning:LANES": "devices.tuning:CPU_SHARDS",
    "devices.tuning:wants_lanes": "devices.tuning:wants_shards",
    "flags.kinds:real": "flags.kinds:number",
    "flags.kinds:whole": "flags.kinds:integer",
    "flags.train:NEURALCONVO_DATA": "tasks.dialog:NEURALCONVO_DATA",
    "flags.train_flags:DIALOG": "released.adapters:DIALOG",
    "flags.train_flags:LM": "released.adapters:LM",
    "models.cells:Shares": "models.cells:Gates",
    "models.network:QUIET": "models.network:NO_NOISE",
    "models.weights:initial": "released.adapters:initial",
    "tasks.description:Description": "tasks.config:ModelConfig",
    "tasks.generation:LM_LENGTH": "tasks.lm:LENGTH",
    "tasks.generation:power_of_two": "data.pairs:power_of_two",
    "tasks.generation:prompt_ids": "released.adapters:prompt_ids",
    "tasks.scoring:Example": "released.adapters:Example",
    "tasks.scoring:LINES_AT_ONCE": "tasks.evaluate:LINES_AT_ONCE",
    "tasks.scoring:score": "released.adapters:score",
    "tasks.settings:Use": "tasks.settings:EvalSettings",
    "tasks.talk:talk": "released.adapters:talk",
    "tasks.use:Device": "devices.hardware:Hardware",
    "tasks.use:use_model": "released.adapters:use_model",
    "training.journal:Silent": "training.journal:NullJournal",
    "training.loop:WILD_FACTOR": "training.loop:DIVERGED_FACTOR",
    "training.loop:WILD_STEPS": "training.loop:DIVERGED_STEPS",
    "training.problem:Batch": "batch:Batch",
    "training.step:BY_COLUMN": "training.step:SHARDED",
    "training.step:WHOLE": "training.step:REPLICATED",
    "training.tables:narrow": "training.tables:gather_rows",
    "training.tables:widen": "training.tables:scatter_rows",
    "training.team:VOTE_EVERY": "training.distributed:SYNC_EVERY",
    "training.team:agrees": "training.distributed:all_agree",
    "training.team:highest": "training.distributed:all_max",
    "training.team:leads": "training.distributed:is_leader",
    "training.team:votes_at": "training.distributed:syncs_at",
}

# Of classes, by their living names. A target with no module is an attribute of the same object.
ATTRIBUTES = {
    "flags.parsing:Script.refuse_idle": "refuse_unused",
    "models.network:Memory.real": "mask",
    "models.network:Network.token_nats": "released.adapters:token_nats",
    "models.noise:Noise.rivals": "candidates",
    "tasks.config:ModelConfig.is_dialog": "released.adapters:is_dialog",
    "tasks.generation:Generator.begin": "released.adapters:begin",
    "tasks.generation:Generator.context": "released.adapters:context",
    "tasks.generation:Generator.draw": "released.adapters:draw",
    "tasks.generation:Generator.model": "config",
    "tasks.generation:Generator.search": "released.adapters:search",
    "tasks.generation:Generator.step": "released.adapters:step",
    "tasks.model_file:ModelFile.description": "config",
    "training.engine:Engine.place_whole": "replicate",
    "training.progress:Progress.wild_steps": "diverged_steps",
}

# Of functions and constructors, by their living names.
KEYWORDS = {
    "models.cells:gru": {"shares": "gates"},
    "models.cells:lstm": {"shares": "gates"},
    "models.cells:rnn": {"shares": "gates"},
    "models.network:Memory.__new__": {"real": "mask"},
    "models.output:sampled_nats": {"rivals": "candidates"},
    "models.recurrence:unroll": {"real": "mask"},
    "tasks.export:export": {"model": "config"},
    "tasks.generation:Generator.__init__": {"model": "config"},
    "tasks.generation:decoding_for": {"model": "config", "use": "settings"},
    "tasks.model_file:ModelFile.__init__": {"description": "config"},
    "training.progress:Progress.__init__": {"wild_steps": "diverged_steps"},
    "training.tables:scatter_rows": {"narrowed": "gathered"},
}
