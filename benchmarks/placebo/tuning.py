"""The tables on which the defaults were tuned."""

from benchmarks.placebo import table

LOANS = """loanamt suffolk appinc unit married dep emp yjob self atotinc cototinc hexp price other liq rep gdlin lines
mortg cons pubrec hrat obrat fixadj term apr netw unem sch male loanprc"""
COLLEGES = """Apps Accept Enroll Top10perc Top25perc `F.Undergrad` `P.Undergrad` Outstate `Room.Board` Books Personal
PhD Terminal `S.F.Ratio` `perc.alumni` Expend"""
HOUSES = """area `Lot.Area` Neighborhood `Overall.Qual` `Overall.Cond` `Year.Built` `Year.Remod.Add` `Bldg.Type`
`MS.Zoning` `Total.Bsmt.SF` `Pool.Area` `Misc.Val`"""
CARE = "health chronic adl region age afam gender married school income employed medicaid hospital emergency"
DRINK = "unemrate age educ married famsize white exhealth goodhealth centcity beertax cigtax ethanol mothalc fathalc"

ROWS = [
    table("wooldridge/loanapp", "approve", "white", LOANS),
    table("wooldridge/401ksubs", "nettfa", "e401k", "inc marr male age fsize pira incsq agesq"),
    table("wooldridge/bwght", "bwght", "I(cigs>0)", "faminc cigtax cigprice fatheduc motheduc parity male white"),
    table("wooldridge/jtrain3", "re78", "train", "age educ black hisp married re74 re75 unem74 unem75 agesq"),
    table("wooldridge/charity", "gift", "resplast", "weekslast propresp mailsyear giftlast avggift"),
    table("wooldridge/crime1", "narr86", "born60", "pcnv avgsen tottime ptime86 qemp86 inc86 durat black hispan"),
    table("wooldridge/ceosal2", "salary", "grad", "age comten ceoten sales profits mktval profmarg"),
    table("survival/rotterdam", "death", "chemo", "year age meno size grade nodes pgr er"),
    table("survival/flchain", "death", "sex", "age `sample.yr` kappa `lambda` creatinine mgus"),
    table("AER/NMES1988", "visits", "insurance", CARE),
    table("AER/CreditCard", "expenditure", "owner", "reports age income selfemp dependents months majorcards active"),
    table("MASS/Boston", "medv", "chas", "crim zn indus nox rm age dis rad tax ptratio lstat"),
    table("ISLR/College", "`Grad.Rate`", "Private", COLLEGES),
    table("openintro/ames", "price", "I(Fireplaces>0)", HOUSES),
    table("mlmRev/Exam", "normexam", "type", "schavg vr intake standLRT sex", cluster="school"),
    table(
        "AER/TeachingRatings",
        "eval",
        "gender",
        "minority age credits beauty division native tenure students",
        cluster="prof",
    ),
    table("wooldridge/alcohol", "employ", "abuse", DRINK),
]
