"""The operators that a model may use. None loops, draws random numbers or touches a file."""

ALLOWED = frozenset(
    name
    for names in (
        "Abs Add Ceil Clip Div Exp Floor Log Max Mean Min Mod Mul Neg Pow Reciprocal Round Sign",
        "Sqrt Sub Sum Acos Acosh Asin Asinh Atan Atanh Cos Cosh Erf Sin Sinh Tan",
        "And Equal Greater GreaterOrEqual IsInf IsNaN Less LessOrEqual Not Or Where Xor",
        "Celu Elu Gelu HardSigmoid HardSwish Hardmax LeakyRelu LogSoftmax Mish PRelu Relu Selu",
        "Sigmoid Softmax Softplus Softsign Swish Tanh ThresholdedRelu",
        "Einsum Gemm MatMul Conv ConvTranspose GRU LSTM RNN Attention",
        "AveragePool GlobalAveragePool GlobalMaxPool MaxPool",
        "BatchNormalization GroupNormalization InstanceNormalization LayerNormalization",
        "LpNormalization RMSNormalization",
        "ArgMax ArgMin CumSum ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean",
        "ReduceMin ReduceProd ReduceSum ReduceSumSquare TopK",
        "Cast CastLike Concat Constant ConstantOfShape Expand Flatten Gather GatherElements",
        "GatherND Identity OneHot Pad Reshape Shape Size Slice Split Squeeze Tile Transpose Trilu",
        "Unsqueeze",
        "ConvInteger DequantizeLinear DynamicQuantizeLinear MatMulInteger QLinearConv",
        "QLinearMatMul QuantizeLinear",
    )
    for name in names.split()
)
