"""Feature columns, Estimator, TPUEstimator and the parts of contrib.learn that remain in use."""

_HOME = "tf.python.estimator"
_COLUMNS = " ".join(
    ["tf.feature_column"]
    + [f"tf.python.feature_column.feature_column{suffix}" for suffix in ("", "_lib", "_v2")]
)
_SEQUENCES = "tf.feature_column tf.contrib.feature_column"
_TPU = "tf.contrib.tpu tf.estimator.tpu"
_TPU_HOME = "tf.contrib.tpu.python.tpu"
_LEARN = "tf.contrib.learn.python.learn"
_PREPROCESSING = f"tf.contrib.learn.preprocessing {_LEARN}.preprocessing"
_READY_MADE = """
    BaselineClassifier BaselineEstimator BaselineRegressor DNNClassifier DNNEstimator
    DNNLinearCombinedClassifier DNNLinearCombinedEstimator DNNLinearCombinedRegressor
    DNNRegressor LinearClassifier LinearEstimator LinearRegressor
"""

NAMES = {
    "estimator.columns.base": {_COLUMNS: "make_parse_example_spec"},
    "estimator.columns.numeric": {
        _COLUMNS: "bucketized_column numeric_column",
        _SEQUENCES: "sequence_numeric_column",
    },
    "estimator.columns.crossed": {_COLUMNS: "crossed_column"},
    "estimator.columns.categorical": {
        _COLUMNS: """
            categorical_column_with_hash_bucket categorical_column_with_identity
            categorical_column_with_vocabulary_file categorical_column_with_vocabulary_list
            weighted_categorical_column
        """,
        _SEQUENCES: """
            sequence_categorical_column_with_hash_bucket=sequence_with_hash_bucket
            sequence_categorical_column_with_identity=sequence_with_identity
            sequence_categorical_column_with_vocabulary_file=sequence_with_vocabulary_file
            sequence_categorical_column_with_vocabulary_list=sequence_with_vocabulary_list
        """,
    },
    "estimator.columns.embedding": {
        _COLUMNS: "embedding_column indicator_column shared_embedding_columns"
    },
    "estimator.columns.models": {
        _COLUMNS: "input_layer linear_model",
        "tf.contrib.feature_column": "sequence_input_layer",
    },
    "estimator.columns.layers": {
        "tf.keras.layers": "DenseFeatures",
        "tf.keras.experimental": "SequenceFeatures",
    },
    "estimator.from_keras": {
        f"tf.keras.estimator tf.python.keras.estimator {_HOME}.keras": "model_to_estimator",
        "tf.compat.v2.keras.estimator": "model_to_estimator=model_to_estimator_v2",
    },
    "estimator.canned.version_2": {"tf.compat.v2.estimator": _READY_MADE},
    "estimator.config": {f"tf.estimator {_HOME}.run_config": "RunConfig"},
    "estimator.specs": {
        f"tf.estimator {_HOME}.model_fn": "EstimatorSpec ModeKeys",
        f"tf.estimator {_HOME}.estimator": "WarmStartSettings",
    },
    "estimator.estimator": {
        f"tf.estimator {_HOME}.estimator": "Estimator",
        "tf.estimator tf.contrib.estimator": "add_metrics",
    },
    "estimator.extenders": {
        "tf.contrib.estimator": """
            TowerOptimizer clip_gradients_by_norm export_all_saved_models
            export_saved_model_for_mode forward_features replicate_model_fn
        """,
    },
    "estimator.input_functions": {
        f"tf.estimator.inputs {_HOME}.inputs.numpy_io": "numpy_input_fn",
        f"tf.estimator.inputs {_HOME}.inputs.pandas_io": "pandas_input_fn",
    },
    "estimator.signatures": {
        f"tf.estimator.export {_HOME}.export.export_output": """
            ClassificationOutput ExportOutput PredictOutput RegressionOutput
        """,
        f"tf.estimator.export {_HOME}.export.export": """
            ServingInputReceiver TensorServingInputReceiver build_parsing_serving_input_receiver_fn
            build_raw_serving_input_receiver_fn
        """,
    },
    "estimator.exporters": {
        f"tf.estimator {_HOME}.exporter": "BestExporter Exporter FinalExporter LatestExporter"
    },
    "estimator.experiment": {
        f"tf.estimator {_HOME}.training": "EvalSpec TrainSpec train_and_evaluate",
    },
    "estimator.early_stopping": {
        "tf.estimator.experimental tf.contrib.estimator": """
            make_early_stopping_hook stop_if_higher_hook stop_if_lower_hook stop_if_no_decrease_hook
            stop_if_no_increase_hook
        """,
    },
    "estimator.hooks": {
        f"tf.estimator.experimental {_HOME}.hooks.hooks": """
            InMemoryEvaluatorHook make_stop_at_checkpoint_step_hook
        """,
    },
    "estimator.supervised": {
        f"tf.estimator.experimental tf.contrib.estimator {_HOME}.export.export": """
            build_raw_supervised_input_receiver_fn
        """,
        f"tf.contrib.estimator {_HOME}.export.export": """
            build_supervised_input_receiver_fn_from_input_fn
        """,
        f"{_HOME}.export.export": "SupervisedInputReceiver",
    },
    "estimator.heads.base": {"tf.estimator": "Head"},
    "estimator.heads.classification": {
        "tf.estimator": "BinaryClassHead MultiClassHead MultiLabelHead"
    },
    "estimator.heads.regression": {
        "tf.estimator": "LogisticRegressionHead PoissonRegressionHead RegressionHead"
    },
    "estimator.heads.multiple": {"tf.estimator": "MultiHead"},
    "estimator.heads.keys": {
        f"{_HOME}.canned.metric_keys": "MetricKeys",
        f"{_HOME}.canned.prediction_keys": "PredictionKeys",
    },
    "estimator.heads.graph_heads": {
        "tf.contrib.estimator": """
            binary_classification_head logistic_regression_head multi_class_head multi_head
            multi_label_head poisson_regression_head regression_head
        """,
        f"{_HOME}.canned.head": """
            LossSpec _binary_logistic_or_multi_class_head=classification_head
            _binary_logistic_head_with_sigmoid_cross_entropy_loss=summed_binary_head
            _multi_class_head_with_softmax_cross_entropy_loss=summed_multi_class_head
            _regression_head=summed_regression_head
        """,
    },
    "estimator.canned.clustering": {
        "tf.estimator.experimental": "KMeans=KMeansClustering",
        "tf.contrib.factorization": "KMeansClustering=ContribKMeansClustering",
    },
    "estimator.canned.logit_functions": {
        "tf.estimator.experimental tf.contrib.estimator": """
            call_logit_fn dnn_logit_fn_builder linear_logit_fn_builder
        """,
        f"{_HOME}.canned.dnn": "dnn_logit_fn_builder",
        f"{_HOME}.canned.linear": "linear_logit_fn_builder",
    },
    "estimator.canned.recurrent": {"tf.contrib.estimator": "RNNClassifier RNNEstimator"},
    "compat.version_2.recurrent_estimators": {
        "tf.compat.v2.estimator.experimental": "RNNClassifier RNNEstimator"
    },
    "estimator.heads.sequential": {f"{_HOME}.head.sequential_head": "SequentialHeadWrapper"},
    "estimator.canned.sdca": {f"tf.estimator.experimental {_HOME}.canned.linear": "LinearSDCA"},
    "estimator.canned.saved_model": {"tf.contrib.estimator": "SavedModelEstimator"},
    "estimator.canned.parsing": {
        "tf.estimator": "classifier_parse_example_spec regressor_parse_example_spec"
    },
    "estimator.canned.estimators": {"tf.estimator": _READY_MADE},
    "estimator.tpu_estimator": {
        f"{_TPU} {_TPU_HOME}.tpu_config": "InputPipelineConfig RunConfig TPUConfig",
        f"{_TPU} {_TPU_HOME}.tpu_estimator": "TPUEstimator TPUEstimatorSpec",
        f"tf.tpu tf.contrib.tpu {_TPU_HOME}.tpu_optimizer": "CrossShardOptimizer",
        "tf.contrib.cluster_resolver tf.distribute.cluster_resolver": "TPUClusterResolver",
    },
    "estimator.learn": {
        f"tf.contrib.learn {_LEARN} {_LEARN}.estimators.model_fn": "ModeKeys",
        f"tf.contrib.learn {_LEARN} {_LEARN}.estimators.run_config": "RunConfig",
        f"tf.contrib.learn.datasets.base {_LEARN}.datasets.base": """
            load_csv_with_header load_csv_without_header
        """,
    },
    "estimator.schedules": {
        f"tf.contrib.learn {_LEARN} {_LEARN}.experiment": "Experiment",
        f"tf.contrib.learn.learn_runner {_LEARN}.learn_runner": "run",
        f"tf.contrib.learn {_LEARN} {_LEARN}.utils.saved_model_export_utils": """
            make_export_strategy
        """,
    },
    "estimator.preprocessing": {
        # A pickle that TensorFlow wrote names the modules `text` and `categorical_vocabulary`.
        f"{_PREPROCESSING} {_LEARN}.preprocessing.text": "VocabularyProcessor tokenizer",
        f"{_PREPROCESSING} {_LEARN}.preprocessing.categorical_vocabulary": "CategoricalVocabulary",
    },
}
