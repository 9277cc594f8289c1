"""Every released name that has since moved or changed, and what stands for it today.

A target is `module:name`, and may itself be a name that has moved. Those in `released` have no
living twin with their signature.
"""

MODULES = {
    "batch": "data.batch",
    **{name: f"system.{name}" for name in ("console", "errors", "launcher", "locks", "version")},
    "models.network": "models.seq2seq",
    "tasks.problem": "training.assembly",
    "tasks.task": "tasks.generating",
    "training.signals": "system.signals",
    **{f"tasks.{name}": f"training.{name}" for name in ("corpus", "fit", "review")},
    **{
        f"tasks.{name}": f"inference.{name}"
        for name in "evaluate export generation model model_file scoring terminal torch7".split()
    },
    **{
        f"training.{name}": f"storage.{name}"
        for name in ("archive", "migration", "ranking", "run_folder")
    },
    "data.formats": "released.formats",
    "data.formats.aligned": "released.formats.aligned",
    "data.formats.chatterbot": "released.formats.chatterbot",
    "data.formats.columns": "data.readers.columns",
    "data.formats.convokit": "released.formats.convokit",
    "data.formats.cornell": "released.formats.cornell",
    "data.formats.dailydialog": "released.formats.dailydialog",
    "data.formats.detection": "released.formats.detection",
    "data.formats.reading": "released.formats.reading",
    "data.formats.records": "released.formats.records",
    "data.formats.table": "released.formats.table",
    "data.formats.transcript": "released.formats.transcript",
    "data.readers.reading": "data.reading",
    "data.readers.structured": "data.records.structured",
    "devices.opened": "devices.hardware",
    "tasks.description": "tasks.config",
    "tasks.talk": "tasks.terminal",
    "tasks.use": "tasks.evaluate",
    "training.team": "training.distributed",
}


def _moved(module: str, home: str, names: str) -> dict[str, str]:
    return {f"{module}:{name}": f"{home}:{name}" for name in names.split()}


NAMES = {
    **_moved(
        "data.readers.reading",
        "data.readers.messages",
        "ASIDES ASSISTANT CHAT_PAUSE Conversation MEDIA MISSING Message NOTICE NO_PARENT SYSTEM "
        "TOOL USER turns",
    ),
    "comparison.table:COMPARABLE": "training.ranking:COMPARABLE",
    "data.corpus:Batch": "batch:Batch",
    "data.dialog:FIRST_SENTENCE": "data.turns:FIRST_SENTENCE",
    "data.dialog:Talk": "released.formats.corpus:Talk",
    "data.dialog:pairs_of": "released.formats.corpus:pairs_of",
    "data.dialog:read_talks": "released.formats.corpus:read_talks",
    "data.dialog:tidy": "data.turns:tidy",
    "data.files:ABOUT_THE_DATA": "released.formats.files:ABOUT_THE_DATA",
    "data.files:NOT_TEXT": "released.formats.files:NOT_TEXT",
    "data.files:ROLES": "released.formats.files:ROLES",
    "data.files:by_role": "released.formats.files:by_role",
    "data.files:documents": "released.formats.files:documents",
    "data.formats.chatterbot:LOADER": "data.records.structured:LOADER",
    "data.formats.chatterbot:MAX_DEPTH": "data.records.structured:MAX_DEPTH",
    "data.formats.cornell:CONVERSATIONS": "data.readers.corpora:CONVERSATIONS",
    "data.formats.cornell:FILES": "data.readers.corpora:CORNELL_FILES",
    "data.formats.cornell:LINES": "data.readers.corpora:LINES",
    "data.formats.cornell:MARKUP": "data.readers.corpora:MARKUP",
    "data.formats.cornell:SEPARATOR": "data.readers.corpora:SEPARATOR",
    "data.formats.records:MAX_WHOLE": "data.records.structured:MAX_WHOLE",
    "data.formats.records:whole_text": "data.records.structured:whole_text",
    "data.formats.table:Line": "data.readers.delimited:Line",
    "data.formats.table:Row": "data.readers.delimited:Row",
    "data.formats.table:TITLE_ROWS": "data.readers.delimited:TITLE_ROWS",
    "data.formats.table:has_header": "data.readers.delimited:has_header",
    "data.rows:READERS": "released.adapters:READERS",
    "data.separate:FEWEST_TO_JUDGE": "data.labels:FEWEST_TO_JUDGE",
    "data.separate:Reader": "data.holdout:Reader",
    "data.separate:Splits": "data.holdout:Splits",
    "data.sources:local": "released.formats.corpus:local",
    "devices.choice:INSTALL": "released.adapters:INSTALL",
    "devices.opened:Opened": "devices.hardware:Hardware",
    "devices.tuning:LANES": "released.adapters:LANES",
    "devices.tuning:wants_lanes": "released.adapters:wants_lanes",
    "flags.kinds:real": "flags.kinds:number",
    "flags.kinds:two_columns": "released.adapters:two_columns",
    "flags.kinds:whole": "flags.kinds:integer",
    "flags.train:NEURALCONVO_DATA": "tasks.dialog:NEURALCONVO_DATA",
    "flags.train_flags:DIALOG": "released.adapters:DIALOG",
    "flags.train_flags:LM": "released.adapters:LM",
    "models.cells:Shares": "models.cells:Gates",
    "models.decoding:draw": "released.adapters:draw_one",
    "models.decoding:search": "released.adapters:search_one",
    "models.native.operations:STRIP": "released.adapters:STRIP",
    "models.network:Carries": "models.base:Carries",
    "models.network:Classifier": "released.text:Classifier",
    "models.network:FORWARD": "models.weights:FORWARD",
    "models.network:Network": "models.seq2seq:Seq2Seq",
    "models.network:QUIET": "models.network:NO_NOISE",
    "models.products:KERNEL_WIDTH": "released.adapters:KERNEL_WIDTH",
    "models.products:LARGE_WEIGHT": "released.adapters:LARGE_WEIGHT",
    "models.products:multiplier": "released.adapters:multiplier",
    "models.weights:initial": "released.adapters:initial",
    "tasks.config:LATER": "tasks.text:ADDED_FIELDS",
    "tasks.corpus:check_reading": "released.text:check_reading",
    "tasks.description:Description": "tasks.config:ModelConfig",
    "tasks.evaluate:opened": "released.text:opened",
    "tasks.export:GATES": "models.onnx_graph:GATES",
    "tasks.export:Graph": "models.onnx_graph:Graph",
    "tasks.generation:LM_LENGTH": "tasks.lm:LENGTH",
    "tasks.generation:prompt_ids": "released.adapters:prompt_ids",
    "tasks.lines:COUNT": "tasks.lines:Lines.count",
    "tasks.model:Generated": "inference.generating:Generated",
    "tasks.model:Model": "released.text:Model",
    "tasks.problem:SAMPLE_TOKENS": "inference.generating:SAMPLE_TOKENS",
    "tasks.problem:update_size": "training.sizes:update_size",
    "tasks.problem:usual_layer": "released.adapters:usual_layer",
    "tasks.review:FEWEST_SAMPLES": "tasks.generating:FEWEST_SAMPLES",
    "tasks.review:MEANT": "tasks.text:SKIPPED_ON_PURPOSE",
    "tasks.review:MUCH": "tasks.text:WARNING_SHARE",
    "tasks.review:SAMPLE_TOKENS": "inference.generating:SAMPLE_TOKENS",
    "tasks.scoring:Example": "released.adapters:Example",
    "tasks.scoring:LINES_AT_ONCE": "tasks.evaluate:LINES_AT_ONCE",
    "tasks.scoring:score": "released.adapters:score",
    "tasks.settings:EvalSettings": "inference.settings:EvalSettings",
    "tasks.settings:Use": "tasks.settings:EvalSettings",
    "tasks.talk:talk": "released.adapters:talk",
    "tasks.task:Measures": "tasks.measures:Measures",
    "tasks.task:Output": "inference.generation:Output",
    "tasks.task:Task": "tasks.generating:GeneratingTask",
    "tasks.terminal:label": "released.text:label",
    "tasks.use:Device": "devices.hardware:Hardware",
    "tasks.use:use_model": "released.adapters:use_model",
    "training.engine:GPU_STEPS_PER_DISPATCH": "training.engine:MOST_STEPS",
    "training.journal:Silent": "training.journal:NullJournal",
    "training.loop:WILD_FACTOR": "training.loop:DIVERGED_FACTOR",
    "training.loop:WILD_STEPS": "training.loop:DIVERGED_STEPS",
    "training.optimizer:STATE_NAMES": "storage.trees:STATE_NAMES",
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


def _members(owner: str, target: str, names: str) -> dict[str, str]:
    return {f"{owner}.{name}": target + name for name in names.split()}


# Of classes, by their living names. A target with no module is an attribute of the same object,
# and one that is no text is the value itself.
ATTRIBUTES: dict[str, object] = {
    **_members(
        "data.reading:Reading",
        "report.",
        "class_folders columns_used first_skipped formats found has_assistant leave_columns skip "
        "skipped speaker_list speakers unused_columns unused_files",
    ),
    "data.rows:WithRows.vocab_size": "table_size",
    "flags.parsing:Script.refuse_idle": "refuse_unused",
    **_members(
        "inference.generation:Generator", "released.adapters:", "begin context draw search step"
    ),
    **_members("inference.generation:Generator", "released.text:", "first_log_probs first_of"),
    "inference.generation:Generator.model": "config",
    **_members("inference.model:Model", "released.text:", "load test"),
    "inference.model_file:ModelFile.description": "config",
    **_members(
        "inference.predicting:PredictingModel",
        "inference.generating:GeneratingModel.",
        "decoding generate generator",
    ),
    "inference.predicting:PredictingModel.generate_all": "released.text:generate_all",
    **_members(
        "models.classifier:Classifier",
        "released.text:POSED.",
        "alignment decode encode score start step zero_state",
    ),
    "models.noise:Noise.rivals": "candidates",
    "models.seq2seq:Memory.real": "mask",
    "models.seq2seq:Seq2Seq.token_nats": "released.adapters:token_nats",
    **_members(
        "tasks.classify:Classify",
        "released.text:Classify.",
        "context encode outputs prompt_ids record render scores",
    ),
    **_members("tasks.classify:Classify", "released.text:", "interact measure"),
    **_members("tasks.classify:Classify", "tasks.dialog:Dialog.", "continuation length start"),
    "tasks.classify:Classify.decodes": False,
    "tasks.classify:Classify.has_encoder": True,
    "tasks.classify:Classify.prompt_grid": "context",
    "tasks.classify:Classify.stop": 0,
    "tasks.classify:Classify.temperature": 0.0,
    **_members(
        "tasks.config:ModelConfig",
        "codec.",
        "context copies_unknown first_sentence max_length never_empty vocabulary",
    ),
    "tasks.config:ModelConfig.from_header": "released.text:from_header",
    "tasks.config:ModelConfig.is_dialog": "released.adapters:is_dialog",
    **_members(
        "tasks.generating:GeneratingTask", "released.text:", "interact measure outputs scores"
    ),
    "tasks.generating:GeneratingTask.decodes": True,
    "training.engine:Engine.place_whole": "replicate",
    "training.progress:Progress.wild_steps": "diverged_steps",
}

# Of functions and constructors, by their living names.
KEYWORDS = {
    "data.rows:WithRows.__init__": {"vocab_size": "table_size"},
    "inference.export:export": {"model": "config"},
    "inference.generation:Generator.__init__": {"model": "config"},
    "inference.generation:Generator.with_copies": {"context": "prompt_grid"},
    "inference.generation:decoding_for": {"model": "config", "use": "settings"},
    "inference.generation:side_by_side": {"contexts": "prompt_grids"},
    "inference.model_file:ModelFile.__init__": {"description": "config"},
    "models.cells:gru": {"shares": "gates"},
    "models.cells:lstm": {"shares": "gates"},
    "models.cells:rnn": {"shares": "gates"},
    "models.output:sampled_nats": {"rivals": "candidates"},
    "models.recurrence:unroll": {"real": "mask"},
    "models.seq2seq:Memory.__new__": {"real": "mask"},
    "tasks.dialog:Dialog.start": {"context": "grid"},
    "tasks.generating:GeneratingTask.start": {"context": "grid"},
    "tasks.lm:LanguageModel.start": {"context": "grid"},
    "training.progress:Progress.__init__": {"wild_steps": "diverged_steps"},
    "training.stacking:stack_padded": {"vocab_size": "table_size"},
    "training.tables:scatter_rows": {"narrowed": "gathered"},
}

# Living functions and classes, each with the function of `released.wrappers` that adapts it.
WRAPPERS = {
    "data.reading:Reading.__init__": "reading",
    "data.rows:WithRows.__init__": "with_token_fields",
    "inference.generating:GeneratingModel.generate_all": "generate_all",
    "inference.generating:GeneratingModel.score": "score",
    "inference.generation:decoding_for": "decoding_for",
    "inference.model:Model.measure": "measure",
    "inference.predicting:PredictingModel.score": "score",
    "inference.terminal:interact": "interact",
    "tasks.config:ModelConfig.__init__": "model_config",
    "tasks.generating:GeneratingTask": "generating_task",
    "training.problem:Problem.__init__": "with_token_fields",
    "training.stacking:stack_padded": "with_token_fields",
    "training.step:batch_layout": "with_token_fields",
}
