"""The functions of `import breakdown`: the user's model and rows in, a result out.

`calls` has their signatures, and hands every call to `asking.ask`. That reads the model and the
rows into `tables`, and writes a request. One of the `places` runs the job: this process, or a
service. For an estimator, `retraining` runs it on a stand-in, and then makes the answer true of the
estimator's own `procedure`. One with no stand-in is only refitted, by a `pool` of processes if
asked. The caller gets a `result`.
"""
