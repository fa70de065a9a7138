"""What Python and its libraries have removed or changed since 2019.

A key is a module, or `module:Class`. Its entries are separated by spaces:

    name                 the `name` of the library's file in `libraries/`
    name=:other          the `other` of that file
    name=other           the owner's own `other`
    name=module:other    something from another module, or with no `other` that module itself
    *=module:            any other name that the owner lacks, from another module
    name()               the owner's own, which takes its keyword-only arguments by position too
    name(a>b,c>)         and takes `a` for `b`, and ignores `c`, which changed no result
    name(a,b)            and takes `a` and `b` by position, whatever their order is now

Python's own modules share `libraries/python.py`.
"""

from __future__ import annotations

import functools
import importlib
import os
import sys
from collections.abc import Iterator, Mapping
from typing import NamedTuple

SWITCH = "JFLOW_NUMPY_ALIASES"

GONE = "imp", "lib2to3"
"""The modules of Python's own that are brought back."""

_ABSTRACT = """
    Callable Collection Container Generator Hashable ItemsView Iterable Iterator KeysView Mapping
    MappingView MutableMapping MutableSequence MutableSet Reversible Sequence Set Sized ValuesView
"""
_SUMMARIES = "audio histogram image scalar text histogram_pb scalar_pb text_pb"
_SKLEARN = """
    cluster.k_means_ datasets.base datasets.samples_generator decomposition.pca ensemble.forest
    linear_model.base linear_model.logistic manifold.t_sne metrics.classification metrics.ranking
    metrics.regression metrics.scorer neighbors.kde preprocessing.data preprocessing.label
"""
_KERAS_ALIASES = """
    Convolution2DTranspose=Conv2DTranspose Deconv2D=Conv2DTranspose Deconv3D=Conv3DTranspose
    SeparableConvolution1D=SeparableConv1D SeparableConvolution2D=SeparableConv2D
    AtrousConv1D=AtrousConvolution1D AtrousConv2D=AtrousConvolution2D
"""
_SAVEFIG = "savefig(papertype>,frameon>,additional_artists>)"
_LOG_X, _LOG_Y = (f"(base{x}>base,subs{x}>subs,nonpos{x}>nonpositive)" for x in "xy")
_PLOTS = f"""
    hist(normed>density) hist2d(normed>density) grid(b>visible) annotate(s>text) bar(left>x)
    semilogx{_LOG_X} semilogy{_LOG_Y}
"""
_STATISTICS = "mean median std var corr cov quantile"
_TABLES = "drop() dropna() any() sort_values() sort_index() reset_index() drop_duplicates()"

UFUNCS = """
    add subtract multiply divide true_divide maximum minimum fmax fmin hypot arctan2 logaddexp
    copysign nextafter equal not_equal less less_equal greater greater_equal
"""
SIGNED_UFUNCS = """
    power floor_divide mod remainder fmod divmod
    left_shift right_shift bitwise_and bitwise_or bitwise_xor
"""
"""NumPy's functions of two operands, by the rules in `runtime.py` that cast those."""

REMOVED = {
    "base64": "encodestring=encodebytes decodestring=decodebytes",
    "collections": " ".join(f"{name}=collections.abc:{name}" for name in _ABSTRACT.split()),
    "fractions": "gcd",
    "html.parser:HTMLParser": "unescape",
    "imp": "reload=importlib:reload new_module=types:ModuleType load_source find_module",
    "inspect": "ArgSpec getargspec formatargspec",
    "re": "_pattern_type=Pattern",
    "lib2to3": "__path__=fissix:__path__",
    "threading:Thread": "isAlive=is_alive",
    "time": "clock=process_time",
    "numpy": """
        float=builtins:float int=builtins:int complex=builtins:complex object=builtins:object
        str=builtins:str unicode=builtins:str math=math: warnings=warnings:
        float_=float64 complex_=complex128 cfloat=complex128 longfloat=longdouble
        string_=bytes_ unicode_=str_ bool8=bool_ int0=intp uint0=uintp object0=object_
        Inf=inf Infinity=inf infty=inf PINF=inf NINF NaN=nan NAN=nan
        product=prod cumproduct=cumprod alltrue=all sometrue=any round_=round rank=ndim
        row_stack=vstack trapz=trapezoid mat=asmatrix issubsctype=issubdtype typeDict=sctypeDict
        VisibleDeprecationWarning=exceptions.VisibleDeprecationWarning
        ComplexWarning=exceptions.ComplexWarning RankWarning=exceptions.RankWarning
        AxisError=exceptions.AxisError alen=builtins:len asscalar asfarray in1d cast sctypes msort
    """,
    "numpy.lib": "pad=numpy:pad",
    "numpy.lib.arraysetops": "*=numpy:",
    "numpy.lib.function_base": "*=numpy:",
    "numpy.lib.shape_base": "*=numpy:",
    "numpy.lib.type_check": "*=numpy:",
    "h5py:Dataset": "value",
    "PIL": "PILLOW_VERSION=__version__",
    "PIL.Image": "ANTIALIAS=LANCZOS CUBIC=BICUBIC LINEAR=BILINEAR",
    "PIL.ImageDraw:ImageDraw": "textsize",
    "PIL.ImageFont:FreeTypeFont": "getsize",
    "PIL.ImageFont:ImageFont": "getsize",
    "scipy": "*=numpy:",
    "scipy.integrate": "trapz=trapezoid cumtrapz=cumulative_trapezoid simps=simpson",
    "scipy.linalg": "pinv2=pinv triu=numpy:triu tril=numpy:tril kron=numpy:kron",
    "scipy.misc": """
        bytescale fromimage toimage imread imsave imresize imrotate
        comb=scipy.special:comb factorial=scipy.special:factorial logsumexp=scipy.special:logsumexp
    """,
    "scipy.misc.pilutil": "*=scipy.misc:",
    "scipy.ndimage": "imread",
    "scipy.signal": "*=scipy.signal.windows: hanning=scipy.signal.windows:hann",
    "scipy.sparse:spmatrix": "A",
    "scipy.sparse:dok_matrix": "_update",
    "scipy.stats": "itemfreq",
    "tensorboard.summary": "*=tensorboard.summary.v1:",
    "scipy.sparse.linalg.eigen.arpack": "*=scipy.sparse.linalg:",
    "scipy.sparse.linalg.eigen.arpack.arpack": "*=scipy.sparse.linalg:",
    "matplotlib.axes:Axes": "hold set_axis_bgcolor=set_facecolor set_color_cycle",
    "matplotlib.axis:Tick": "label",
    "matplotlib.backend_bases:FigureCanvasBase": "set_window_title",
    "matplotlib.backends.backend_agg:FigureCanvasAgg": "tostring_rgb",
    "matplotlib.cbook": "iterable=numpy:iterable is_numlike is_string_like is_scalar",
    "matplotlib.cm": "get_cmap=matplotlib.pyplot:get_cmap spectral=nipy_spectral",
    "matplotlib.figure:_AxesStack": "__call__=current",
    "matplotlib.mlab": "normpdf",
    "matplotlib.pyplot": "hold ishold",
    "mpl_toolkits.mplot3d:Axes3D": "w_xaxis w_yaxis w_zaxis",
    "keras.applications.imagenet_utils": """
        _obtain_input_shape=keras_applications.imagenet_utils:_obtain_input_shape
    """,
    "keras.applications.mobilenet": """
        relu6=jflow:nn.relu6 DepthwiseConv2D=keras.layers:DepthwiseConv2D
    """,
    "keras.backend": "image_dim_ordering set_image_dim_ordering get_variable_shape=int_shape",
    "keras.backend.tensorflow_backend": "image_dim_ordering set_image_dim_ordering",
    "keras.engine.topology": "Container=Network *=keras.engine.saving:",
    "keras.layers": f"{_KERAS_ALIASES} Wrapper=wrappers.Wrapper",
    "keras.utils.conv_utils": "normalize_data_format=keras.backend:normalize_data_format",
    "librosa.display": "waveplot=waveshow",
    "librosa.feature": "rmse",
    "librosa": "output=librosa.output:",
    "librosa.output": "write_wav",
    "gensim.models:Word2Vec": "__getitem__ __contains__ most_similar similarity",
    "gensim.models:KeyedVectors": "syn0 wv",
    "networkx": """
        from_numpy_matrix=from_numpy_array from_scipy_sparse_matrix=from_scipy_sparse_array
        adj_matrix=adjacency_matrix OrderedGraph=Graph OrderedDiGraph=DiGraph
        OrderedMultiGraph=MultiGraph OrderedMultiDiGraph=MultiDiGraph
    """,
    "pandas:DataFrame": """
        as_matrix append ix get_value set_value iteritems=items get_values=to_numpy from_csv
    """,
    "pandas:Series": """
        as_matrix append ix get_value set_value iteritems=items get_values=to_numpy nonzero
    """,
    "pandas:Index": "get_values=to_numpy",
    "pandas.core.indexes.accessors:DatetimeProperties": "week weekofyear weekday_name",
    "pandas": """
        np=numpy: datetime=datetime:datetime scatter_matrix=plotting.scatter_matrix
        rolling_mean rolling_std rolling_sum rolling_min rolling_max ewma
    """,
    "pandas.io.json": "json_normalize=pandas:json_normalize",
    "pandas.util.testing": "*=pandas.testing:",
    "sklearn.cross_validation": """
        train_test_split=sklearn.model_selection:train_test_split
        cross_val_score=sklearn.model_selection:cross_val_score
        KFold=:folds_of_a_count
        StratifiedKFold=:folds_of_labels
    """,
    "sklearn.externals": "joblib=joblib: six=six:",
    "sklearn.externals.joblib": "*=joblib:",
    "sklearn.feature_extraction.text:CountVectorizer": "get_feature_names",
    "sklearn.grid_search": "*=sklearn.model_selection:",
    **{f"sklearn.{path}": f"*=sklearn.{path.rpartition('.')[0]}:" for path in _SKLEARN.split()},
    "sklearn.preprocessing": "Imputer",
    "sklearn.utils.linear_assignment_": "linear_assignment",
    "skimage.measure": """
        compare_psnr=skimage.metrics:peak_signal_noise_ratio
        compare_mse=skimage.metrics:mean_squared_error
        compare_nrmse=skimage.metrics:normalized_root_mse compare_ssim
    """,
    "skimage.color": "rgb2grey grey2rgb=gray2rgb",
    "skimage.draw": "circle",
}
"""Names that their owner gets back, if it lacks them. A module that is gone comes back too."""

UNEXPORTED = {"numpy": "abs bool long max min pow round"}
"""Names that a star import did not bring, and which would hide Python's own."""

CHANGED = {
    "builtins": """
        open sum divmod pow round max min sorted
        compile=jflow_2019.evaluation:compile eval=jflow_2019.evaluation:eval
        exec=jflow_2019.evaluation:exec
    """,
    "importlib.machinery": "SourceFileLoader=jflow_2019.loading:RewritingLoader",
    "imp": "load_source",
    "importlib.util": "spec_from_file_location",
    "json": "load loads",
    "operator": "add sub mul truediv floordiv mod pow lt le gt ge eq ne",
    "random": "randint randrange sample seed shuffle",
    "numpy": f"""
        array asarray asanyarray fromstring load linspace shape save savez savez_compressed
        stack hstack vstack concatenate append delete insert transpose reshape squeeze expand_dims
        copy array_split size set_printoptions histogram(normed>density)
        histogram2d(normed>density) histogramdd(normed>density) unravel_index
        meshgrid broadcast_arrays gradient nonzero issubdtype unique loadtxt
        mean sum average full full_like floor ceil trunc fix clip where result_type
        int8 int16 int32 uint8 uint16 uint32 uint64 {UFUNCS} {SIGNED_UFUNCS}
    """,
    "numpy.linalg": "solve",
    "numpy.random": "choice permutation",
    "cv2": "rectangle line arrowedLine circle putText",
    "h5py": "File",
    "matplotlib.style": "use",
    "matplotlib": "use(backend,warn,force,warn>)",
    "matplotlib.pyplot": f"""
        {_PLOTS} xscale{_LOG_X} yscale{_LOG_Y} {_SAVEFIG} gca subplot tick_params
    """,
    "mpl_toolkits.mplot3d": "Axes3D",
    "imageio": "imread imwrite imsave mimwrite mimsave",
    "gensim.models": " ".join(
        f"{name}(size>vector_size,iter>epochs)" for name in ("Word2Vec", "Doc2Vec", "FastText")
    ),
    "librosa": """
        stft istft() load() resample(y,orig_sr,target_sr,res_type) power_to_db() amplitude_to_db()
    """,
    "librosa.effects": "trim(y,top_db) split(y,top_db) time_stretch() pitch_shift()",
    "librosa.feature": "melspectrogram mfcc",
    "librosa.filters": "mel()",
    "pandas": "read_csv read_table concat() get_dummies set_option",
    "scipy.linalg": "eigh(eigvals>subset_by_index,turbo>) solve(sym_pos>)",
    "scipy.stats": "mode",
    "skimage.color": "rgb2gray",
    "skimage.filters": "gaussian",
    "skimage.io": "imread(as_grey>as_gray) imsave",
    "skimage.morphology": " ".join(
        f"{kind}{name}(selem>footprint)"
        for kind in ("", "binary_")
        for name in ("dilation", "erosion", "opening", "closing")
    ),
    "skimage.transform": "rescale resize",
    "sklearn.cluster": "KMeans",
    "sklearn.linear_model": "LogisticRegression",
    "sklearn.manifold": "TSNE(n_iter>max_iter)",
    "sklearn.metrics": """
        accuracy_score() classification_report() confusion_matrix() f1_score() fbeta_score()
        precision_score() recall_score() roc_auc_score() roc_curve() log_loss
        precision_recall_curve(probas_pred>y_score)
    """,
    "sklearn.model_selection": "KFold StratifiedKFold ShuffleSplit() StratifiedShuffleSplit()",
    "sklearn.preprocessing": """
        OneHotEncoder(sparse>sparse_output) label_binarize() normalize() MultiLabelBinarizer()
    """,
    "sklearn.utils.class_weight": "compute_class_weight",
    "yaml": "load load_all",
    "tensorboard.summary": " ".join(f"{name}=v1.{name}" for name in _SUMMARIES.split()),
    "jflow": "train.Int64List",
}
"""Functions and classes for which old code calls another. All other code calls the real one."""

REFUSES_VECTORS_OF_ONE = sys.version_info >= (3, 15)
"""Whether NumPy must be 2.4 or later, which takes no vector of one element for a number."""

if REFUSES_VECTORS_OF_ONE:
    CHANGED["builtins"] += " int=jflow_2019.vectors:to_int float=jflow_2019.vectors:to_float"
    CHANGED["math"] = " ".join(
        f"{name}=jflow_2019.vectors:{name}"
        for name in "ceil exp floor isnan log sqrt".split()  # noqa: SIM905
    )

HOLDERS = {"numpy.ma": "MaskedArray", "pandas": "Series DataFrame"}
"""Classes that hold an array, and whose arithmetic with a scalar followed NumPy's."""

WIDENED = {
    "matplotlib:RcParams": "__setitem__=:taking_old_settings",
    "pandas:Series": "__getitem__=:taking_new_axes",
    "sklearn.utils.validation": "check_array=:taking_matrices",
}
"""Functions that are decorated for all code, to take again what they now refuse."""

MEMBERS = {
    "builtins:list": "sort index count remove",
    "array:array": "tostring=tobytes fromstring=frombytes",
    "xml.etree.ElementTree:Element": "getchildren getiterator=iter",
    "numpy:ndarray": "tostring=tobytes itemset ptp newbyteorder clip",
    "numpy:generic": "tostring=tobytes clip",
    "matplotlib.axes:Axes": f"""
        {_PLOTS} set_xscale{_LOG_X} set_yscale{_LOG_Y} set_adjustable
        tick_params=:axes_tick_params
    """,
    "matplotlib.figure:Figure": f"{_SAVEFIG} gca=:figure_gca add_subplot",
    "gensim.models:KeyedVectors": "vocab index2word",
    "pandas:DataFrame": f"""
        {_TABLES} set_index() pivot(self,index,columns,values)
        to_csv(line_terminator>lineterminator) {_STATISTICS}
    """,
    "pandas:Series": _TABLES,
    "pandas.core.groupby:DataFrameGroupBy": _STATISTICS,
    "PIL.Image:Image": "resize",
    "PIL.ImageDraw:ImageDraw": "rectangle",
    "h5py:File": "attrs",
    "h5py:HLObject": "attrs",
}
"""Attributes that only old code sees, since they have changed or their class is built in."""


class Row(NamedTuple):
    module: str
    owner: str
    """The class, or nothing for the module itself."""
    name: str
    source: str

    def find_owner(self) -> object:
        return attribute(sys.modules[self.module], self.owner)

    def old_value(self) -> object:
        if self.source.startswith("("):
            signatures = importlib.import_module("jflow_2019.signatures")
            return signatures.from_table(attribute(self.find_owner(), self.name), self.source)
        module, colon, path = self.source.rpartition(":")
        if module:
            return attribute(importlib.import_module(module), path)
        if path and not colon:
            return attribute(self.find_owner(), path)
        package = self.module.partition(".")[0]
        library = "python" if package in (*sys.stdlib_module_names, *GONE) else package.lower()
        file = importlib.import_module(f"jflow_2019.libraries.{library}")
        return getattr(file, path or self.name.rpartition(".")[2])


def attribute(owner: object, path: str) -> object:
    return functools.reduce(getattr, filter(None, path.split(".")), owner)


def restores_numpy() -> bool:
    return os.environ.get(SWITCH) != "0"


def rows(table: Mapping[str, str]) -> Iterator[Row]:
    for key, entries in table.items():
        module, _, owner = key.partition(":")
        if restores_numpy() or module.partition(".")[0] != "numpy":
            for entry in entries.split():
                name, _, source = entry.replace("(", "=(").partition("=")
                yield Row(module, owner, name, source)


def by_name(table: Mapping[str, str]) -> dict[str, list[Row]]:
    found: dict[str, list[Row]] = {}
    for row in rows(table):
        found.setdefault(row.name.rpartition(".")[2], []).append(row)
    return found
