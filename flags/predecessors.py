"""Advice for someone who gives a flag of neuralconvo, char-rnn, torch-rnn or Element-Research."""


def _by_flag(advice: dict[str, str]) -> dict[str, str]:
    """Gives each of the space-separated flags in a key an entry of its own."""
    return {name: text for names, text in advice.items() for name in names.split()}


DEVICE = {
    "gpuid": "use --gpu",
    "useDevice device": "use --gpu, which counts from 0",
    "gpu_backend": "use --cuda or --opencl",
}

TRAIN = _by_flag(
    DEVICE
    | {
        "data_dir input_h5 input_json input_txt dataPath trainFile": "give the text to --data",
        "validFile": "use --validData",
        "testFile test_frac": "use --testData",
        "train_frac val_frac": "use --validFraction",
        "minWordFreq": "use --maxVocabSize",
        "model model_type lstm gru mfru": "use --cell",
        "rnn_size hiddensize": "use --hiddenSize, with --numLayers for depth",
        "num_layers": "use --numLayers",
        "wordvec_size inputsize": "use --embeddingSize",
        "dropoutProb": "use --dropout",
        "dropoutProbRnn": "the nearest is --dropConnect",
        "learning_rate startlr lr": "use --learningRate",
        "minlr": "use --minLR",
        "saturate": "use --saturateEpoch",
        "learning_rate_decay learning_rate_decay_after lr_decay_factor lr_decay_every "
        "maxWait decayFactor": "use --lrDecay schedule with --schedule",
        "adam adamconfig": "use --optimizer adam, with --momentum as its first beta",
        "decay_rate": "--optimizer rmsprop averages with 0.95",
        "seq_length rho seqlen": "use --seqLength",
        "batch_size batchsize": "use --batchSize",
        "max_epochs maxepoch": "use --maxEpoch",
        "earlystop": "use --maxTries",
        "trainEpochSize trainsize": "an epoch is all the data; --maxSteps ends a run sooner",
        "validEpochSize validsize evalSize": "use --validFraction",
        "grad_clip": "use --gradientClipping",
        "cutoff": "use --cutoffNorm",
        "maxOutNorm maxnormout maxoutnorm": "the nearest is --weightDecay",
        "nce k": "the nearest is --softmaxSamples",
        "batchnorm bn": "there is no batch normalisation; to regularise, use --dropout",
        "init_from xpPath": "use --initFrom, or --resume to continue a run",
        "reset_iterations": "--resume keeps the count of updates, and --initFrom resets it",
        "eval_val_every checkpoint_every": "use --checkpointEvery; validation follows each epoch",
        "checkpoint_dir checkpoint_name savefile savepath id": "use --runDir",
        "print_every progress silent": "a terminal gets a progress bar; see also --tensorboard",
        "accurate_gpu_timing speed_benchmark memory_benchmark": "metrics.jsonl records the speed",
    }
)

EVAL = _by_flag(
    DEVICE
    | {
        "checkpoint": "use --model",
        "primetext start_text": "use --prompt",
        "sample": "use --temperature 0 for greedy decoding",
        "verbose": "use --debug",
    }
)
