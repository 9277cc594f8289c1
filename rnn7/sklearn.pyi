from rnn7.estimators import RNNClassifier as RNNClassifier
from rnn7.estimators import RNNRegressor as RNNRegressor
